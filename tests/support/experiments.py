"""Rating files, and plug-in algorithms that are installed through real entry points."""

import sys
import textwrap
from contextlib import contextmanager

from recommendare.graph import load_algorithms
from recommendare.models import ENTRY_POINT_GROUP, get_model_types


def get_reproducible_results(run):
    """Return the parts of a run's results that do not depend on timing."""
    return [
        (
            result.label,
            {name: value for name, value in result.metrics.items() if not name.endswith("_seconds")},
            result.intervals,
            result.ranks,
            result.error,
        )
        for result in run.results
    ]


def write_rating_file(path, rows):
    header = ["user", "item", "rating", "timestamp"][: len(rows[0])]
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in [header, *rows]))
    return path


@contextmanager
def install_plugin(monkeypatch, directory, module, source, entry_points, group=ENTRY_POINT_GROUP):
    """Write what pip would install: the module, and a .dist-info directory with its entry points."""
    (dist_info := directory / f"{module}-1.0.dist-info").mkdir(parents=True)
    (directory / f"{module}.py").write_text(textwrap.dedent(source))
    (dist_info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1.0\n")
    lines = [f"[{group}]", *(f"{name} = {target}" for name, target in entry_points.items())]
    (dist_info / "entry_points.txt").write_text("\n".join(lines))
    monkeypatch.syspath_prepend(directory)
    _clear_registries()
    try:
        yield
    finally:
        sys.modules.pop(module, None)
        _clear_registries()


def _clear_registries():
    get_model_types.cache_clear()
    load_algorithms.cache_clear()


_STUB_SOURCE = """
    import os, time
    from pathlib import Path
    import numpy as np
    from recommendare import FittedModel, Model

    class Slow(FittedModel):
        name, summary = "slow", "Takes a minute to fit, unless the file `release` exists"

        def fit(self, training, progress):
            directory = Path(__file__).parent
            (directory / f"blocked-{os.getpid()}").touch()
            for step in range(step_count := 3000):
                if (directory / "release").exists():
                    break
                progress("Waiting", step, step_count)
                time.sleep(0.02)
            return {}

        def predict(self, viewer, movies):
            return 3 + np.sin(movies + viewer.values.sum())

    class Broken(Model):
        name, summary = "broken", "Prints, then raises"

        def predict(self, viewer, movies):
            print("debug output")
            raise KeyError("[/] oops")

    class Crashing(Model):
        name, summary = "crashing", "Exits its process"

        def predict(self, viewer, movies):
            os._exit(1)

    class Constant(Model):
        name, summary = "constant", "Predicts 3 for every movie"

        def predict(self, viewer, movies):
            return np.full(len(movies), 3.0)
"""


def install_stub_algorithms(monkeypatch, directory):
    entry_points = {
        name.lower(): f"stub_models:{name}" for name in ("Slow", "Broken", "Crashing", "Constant")
    }
    return install_plugin(monkeypatch, directory, "stub_models", _STUB_SOURCE, entry_points)
