"""Time every feature through the app, the command line and the API, against lower bounds and peers.

It needs a POSIX terminal, and about 6 GB of disk for the largest size.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import MACHINE, ROOT, Measurement, create_argument_parser, print_measurements
from benchmarks.speed import app, core
from benchmarks.speed.deployment import LARGE, TENTH, Deployment
from recommendare.storage.backends import run_private_mongod

SIZES = ("ml-100k", "ml-1m", TENTH, LARGE)
STORES = ("sqlite", "mongodb")
SETUP_ROWS = {
    "load": core.measure_load,
    "meanwhile": app.measure_while_training,
    "prepare": core.measure_training,
}
# These need every model to be fitted.
USAGE_ROWS = {
    "launch": app.measure_launch,
    "keys": app.measure_keys,
    "command": core.measure_commands,
    "peers": core.measure_lists,
    "api": core.measure_api,
    "algorithms": core.measure_algorithms,
    "experiments": core.measure_experiments,
}


def parse_options() -> argparse.Namespace:
    parser = create_argument_parser(__doc__)
    for flag, choices in (("--sizes", SIZES), ("--stores", STORES), ("--rows", (*SETUP_ROWS, *USAGE_ROWS))):
        parser.add_argument(flag, nargs="+", choices=choices, default=choices)
    parser.add_argument(
        "--keep", type=Path, help="a directory that keeps the prepared libraries for later runs"
    )
    parser.add_argument(
        "--stand-ins", type=Path, help="where the generated data sets are, or are to be written"
    )
    parser.add_argument("--json", type=Path, help="also write the measurements to this file")
    return parser.parse_args()


def prepare_source(size: str, data: Path, work_directory: Path, generated_directory: Path) -> Path:
    if size in (TENTH, LARGE):
        source = generated_directory / size
        if not (source / "README.txt").exists():
            options = [f"--data={data}", f"--fraction={1 if size == LARGE else 0.1}", source]
            subprocess.run([sys.executable, "-m", "benchmarks.stand_in", *options], cwd=ROOT, check=True)
        return source
    if (data / size).is_dir():
        return data / size
    if not (work_directory / size).exists():
        shutil.unpack_archive(data / f"{size}.zip", work_directory)
    return work_directory / size


def measure_deployment(deployment: Deployment, rows: set[str]) -> Iterator[Measurement]:
    loaded_marker = deployment.home / "loaded"
    if "load" not in rows:
        rows = rows - {"meanwhile"}
        if not loaded_marker.exists():
            deployment.run_job("time_load", deployment.source)
    for name, measure in SETUP_ROWS.items():
        if name in rows:
            yield from measure(deployment)
    loaded_marker.touch()
    if rows & USAGE_ROWS.keys():
        deployment.run_job("fit_missing_models")
    for name, measure in USAGE_ROWS.items():
        if name in rows:
            yield from measure(deployment)


def compare_sizes(tenth: list[Measurement], whole: list[Measurement]) -> Iterator[Measurement]:
    values = {measurement.task: measurement.value for measurement in tenth}
    for measurement in whole:
        if measurement.task in values:
            yield replace(
                measurement, reference="a tenth of the users", reference_value=values[measurement.task]
            )


def main() -> None:
    options, results = parse_options(), dict[str, list[Measurement]]()
    os.environ.pop("RECOMMENDARE_MONGODB_URI", None)

    def record_results(title: str, measurements: Iterable[Measurement]) -> None:
        """Print what was measured, even if a later row fails or is interrupted."""
        results[title] = []
        try:
            results[title].extend(measurements)
        finally:
            print_measurements(results[title], title)
            if options.json:
                report = {"machine": MACHINE, "results": results}
                options.json.write_text(json.dumps(report, default=asdict, indent=1))

    with ExitStack() as stack:
        directory = Path(options.keep or stack.enter_context(TemporaryDirectory())).resolve()
        for store in options.stores:
            server_uri = (
                stack.enter_context(run_private_mongod(directory / "mongod")) if store == "mongodb" else None
            )
            for size in options.sizes:
                source = prepare_source(
                    size, options.data, directory, (options.stand_ins or directory).resolve()
                )
                uri = f"{server_uri}/{size}" if server_uri else None
                deployment = Deployment(size, source, options.data, directory / f"{size}-{store}", uri)
                record_results(f"{size}, {store}", measure_deployment(deployment, set(options.rows)))
            if {TENTH, LARGE} <= set(options.sizes):
                growth = compare_sizes(results[f"{TENTH}, {store}"], results[f"{LARGE}, {store}"])
                record_results(f"ten times the generated ratings, {store}", growth)


if __name__ == "__main__":
    main()
