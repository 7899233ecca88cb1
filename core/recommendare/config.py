"""Settings. In order of precedence: arguments, the environment, `./.config`, and the user's `config.toml`."""

import os
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

lazy from platformdirs import PlatformDirs

from recommendare.errors import ConfigError, format_unknown_name
from recommendare.files import expand_path

# Each key of a config file, and the field of `Settings` that it sets.
_FIELDS = {
    "mongodb.uri": "mongodb_uri",
    "mongodb.database": "database",
    "mongodb.collections.records": "records_collection",
    "mongodb.collections.blocks": "blocks_collection",
    "mongodb.collections.changes": "changes_collection",
    "tmdb.api_key": "tmdb_key",
}
_KEY_BINDING_PREFIX = "keys."
_ENVIRONMENT_VARIABLES = {"RECOMMENDARE_MONGODB_URI": "mongodb.uri", "TMDB_API_KEY": "tmdb.api_key"}


@dataclass(frozen=True)
class Directories:
    """Where a user's data, disposable caches and configuration are stored."""

    data: Path
    cache: Path
    config: Path

    @property
    def config_file(self) -> Path:
        return self.config / "config.toml"


@dataclass(frozen=True)
class Settings:
    """The effective configuration; docs/storage.md describes each setting. Its `repr` omits the secrets.

    Attributes:
        keys: The app's key bindings that the user has changed, by action name.
    """

    directories: Directories
    mongodb_uri: str | None = field(default=None, repr=False)
    database: str | None = None
    records_collection: str = "recommendare_records"
    blocks_collection: str = "recommendare_blocks"
    changes_collection: str = "recommendare_changes"
    tmdb_key: str | None = field(default=None, repr=False)
    keys: dict[str, str] = field(default_factory=dict)


class _SourcedValue(NamedTuple):
    value: str
    source: str


def find_directories(home: str | Path | None = None) -> Directories:
    """Return the directories under `home` or `RECOMMENDARE_HOME`, or else the platform's defaults."""
    if home := home or os.environ.get("RECOMMENDARE_HOME"):
        root = expand_path(home).absolute()
        return Directories(data=root, cache=root / "cache", config=root)
    defaults = PlatformDirs("recommendare", appauthor=False)
    return Directories(defaults.user_data_path, defaults.user_cache_path, defaults.user_config_path)


def load_settings(*, mongodb: str | None = None, home: str | Path | None = None) -> Settings:
    """Read the settings. `mongodb` and `home` override every other source.

    Raises:
        ConfigError: If a config file is unreadable or has an unknown key. The message has no value in it.
    """
    directories = find_directories(home)
    fields, key_bindings = {}, {}
    for key, (value, _) in _resolve_values(directories, mongodb).items():
        if key in _FIELDS:
            fields[_FIELDS[key]] = value
        else:
            key_bindings[key.removeprefix(_KEY_BINDING_PREFIX)] = value
    return Settings(directories, **fields, keys=key_bindings)


def get_setting_sources(directories: Directories, mongodb: str | None = None) -> dict[str, str]:
    """Return the file, variable or flag that set each setting, by its key in a config file."""
    return {key: source for key, (_, source) in _resolve_values(directories, mongodb).items()}


def _resolve_values(directories: Directories, mongodb: str | None) -> dict[str, _SourcedValue]:
    values = {}
    for path in (directories.config_file, Path(".config")):
        for key, value in _read_config_file(path).items():
            values[key] = _SourcedValue(value, str(path.absolute()))
    for variable, key in _ENVIRONMENT_VARIABLES.items():
        if value := os.environ.get(variable, ""):
            values[key] = _SourcedValue(value, variable)
    if mongodb:
        values["mongodb.uri"] = _SourcedValue(mongodb, "--mongodb")
    return values


def _read_config_file(path: Path) -> dict[str, str]:
    # In a home directory, `.config` is a directory.
    if not path.is_file():
        return {}
    try:
        values = _flatten_table(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise ConfigError(f"Cannot read {path}: {error}") from None
    for key, value in values.items():
        if key not in _FIELDS and not key.startswith(_KEY_BINDING_PREFIX):
            raise ConfigError(f"{path}: {format_unknown_name('setting', key, _FIELDS)}")
        if not isinstance(value, str) or not value:
            raise ConfigError(f"{path}: {key} must be a non-empty string in quotes.")
    return values


def _flatten_table(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return a nested table's values by dotted key."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= _flatten_table(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat
