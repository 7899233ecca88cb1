"""Generate docs/api.md from the public docstrings: `make api-docs`."""

import dataclasses
import inspect
import pkgutil
import re
from annotationlib import Format
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import ModuleType

import recommendare
from recommendare import errors, results
from recommendare.filters import NO_FILTERS

OUTPUT = Path(__file__).with_name("api.md")
INTRODUCTION = """# API reference

Generated from the docstrings by `make api-docs`. [Python](python.md) is the tutorial."""


def format_docstring(docstring: str | None) -> str:
    """Convert the sections of a Google-style docstring into Markdown lists."""
    text, *sections = re.split(r"(?m)^(Args|Attributes|Returns|Yields|Raises):\n", docstring or "")
    paragraphs = [text.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title in ("Returns", "Yields"):
            paragraphs.append(f"{title}: {' '.join(body.split())}")
            continue
        entries = (" ".join(entry.split()).partition(": ") for entry in re.split(r"\n {4}(?=\S)", body))
        paragraphs.append("\n".join([f"{title}:", *(f"- `{name}`: {text}" for name, _, text in entries)]))
    return "\n\n".join(filter(None, paragraphs))


def format_signature(name: str, function: object) -> str:
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = [parameter for parameter in signature.parameters.values() if parameter.name != "self"]
    text = signature.replace(parameters=parameters).format(max_width=100, quote_annotation_strings=False)
    return name + re.sub(r"<function (\w+) at \w+>", r"\1", text).replace(repr(NO_FILTERS), "Filters()")


def list_members(cls: type) -> Iterator[tuple[str, object]]:
    """Yield the public methods and properties that `cls` itself defines, in definition order."""
    for name, member in vars(cls).items():
        is_documentable = inspect.isroutine(member) or isinstance(member, property | cached_property)
        if is_documentable and not name.startswith("_"):
            yield name, member


def format_class(cls: type) -> Iterator[str]:
    yield f"### `{cls.__name__}`"
    if dataclasses.is_dataclass(cls) or issubclass(cls, tuple):
        fields = inspect.get_annotations(cls, format=Format.STRING)
        yield "Fields: " + ", ".join(f"`{name}: {annotation}`" for name, annotation in fields.items()) + "."
    elif "__init__" in vars(cls):
        yield f"```python\n{format_signature(cls.__name__, cls.__init__).removesuffix(' -> None')}\n```"
    yield format_docstring(inspect.getdoc(cls))
    for name, member in list_members(cls):
        yield f"#### `{cls.__name__}.{name}`"
        if not isinstance(member, property | cached_property):
            yield f"```python\n{format_signature(name, getattr(cls, name))}\n```"
        yield format_docstring(inspect.getdoc(getattr(cls, name)))


def list_classes(module: ModuleType) -> list[type]:
    members = (getattr(module, name) for name in list(vars(module)) if not name.startswith("_"))
    return [cls for cls in members if inspect.isclass(cls) and cls.__module__ == module.__name__]


def list_sections() -> dict[str, list[type]]:
    """Return the public classes, by the module from which they are imported."""
    exported = [getattr(recommendare, name) for name in recommendare.__all__]
    submodules = pkgutil.iter_modules(results.__path__, f"{results.__name__}.")
    sections = {"recommendare": sorted(exported, key=lambda cls: cls is not recommendare.Recommendare)}
    for module in (errors, results, *(import_module(submodule.name) for submodule in submodules)):
        sections[module.__name__] = [cls for cls in list_classes(module) if cls not in exported]
    return {name: classes for name, classes in sections.items() if classes}


def format_reference() -> str:
    blocks = [INTRODUCTION]
    for module_name, classes in list_sections().items():
        blocks.append(f"## `{module_name}`")
        blocks += (block for cls in classes for block in format_class(cls))
    return "\n\n".join(filter(None, blocks)) + "\n"


if __name__ == "__main__":
    OUTPUT.write_text(format_reference(), encoding="utf-8")
