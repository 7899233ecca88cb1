"""The modules that the app and a command import, which account for most of their start-up time."""

import subprocess
import sys

from tests.support.libraries import create_library, generate_ratings


def list_imported_modules(code):
    script = f"import sys\n{code}\nprint(*sys.modules, file=sys.stderr)"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    return set(result.stderr.split())


def list_modules_of_command(*arguments):
    return list_imported_modules(f"from recommendare.cli.main import main; assert main({arguments}) == 0")


def test_app_construction_imports_no_numerical_or_database_library():
    modules = list_imported_modules("from recommendare_tui.app import RecommendareApp; RecommendareApp()")
    assert "textual" in modules
    assert not modules & {"numpy", "scipy", "polars", "pymongo", "sqlite3", "rich.traceback"}


def test_help_imports_no_numerical_database_or_network_library():
    modules = list_modules_of_command("--help")
    assert "typer" in modules
    assert not modules & {"numpy", "scipy", "polars", "pymongo", "sqlite3", "requests", "networkx"}


def test_recommend_imports_no_reader_or_training_library():
    with create_library(*generate_ratings(0, 20, 30)) as r:
        r.prepare()
    modules = list_modules_of_command("recommend", "1")
    assert "scipy.sparse" in modules
    assert not modules & {"polars", "networkx", "pymongo", "requests", "scipy.linalg", "textual"}
