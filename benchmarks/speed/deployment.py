"""One data set in one store, and the subprocesses that run on it, each with its own peak memory."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.common import ROOT, get_peak_bytes

BIN_DIRECTORY = Path(sys.executable).parent
LARGE, TENTH = "ml-32m-generated", "ml-3m-generated"


class ProcessResult(NamedTuple):
    seconds: float
    peak_bytes: int
    output: str


def wait_for_exit(process: subprocess.Popen) -> int:
    """Wait for a process that must succeed, and return its peak resident bytes."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return get_peak_bytes(usage)


@dataclass(frozen=True)
class Deployment:
    dataset: str
    source: Path
    data_directory: Path
    home: Path
    mongodb_uri: str | None

    @property
    def environment(self) -> dict[str, str]:
        """As an installed program runs: with compiled bytecode, and without the caller's settings."""
        excluded = ("RECOMMENDARE_", "TMDB_", "PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED")
        return {name: value for name, value in os.environ.items() if not name.startswith(excluded)} | {
            "PYTHONPYCACHEPREFIX": str(self.home.parent / "bytecode"),
            "PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)])),
            "RECOMMENDARE_HOME": str(self.home),
            "RECOMMENDARE_MONGODB_URI": self.mongodb_uri or "",
            "TERM": "xterm-256color",
            "COLORTERM": "truecolor",
        }

    def start_process(self, *command: object, **options: Any) -> subprocess.Popen:
        self.home.mkdir(parents=True, exist_ok=True)
        return subprocess.Popen(list(map(str, command)), env=self.environment, cwd=self.home, **options)

    def run_process(self, *command: object) -> ProcessResult:
        start = time.perf_counter()
        with self.start_process(*command, stdout=subprocess.PIPE, text=True) as process:
            output, peak_bytes = process.stdout.read(), wait_for_exit(process)
        return ProcessResult(time.perf_counter() - start, peak_bytes, output)

    def run_job(self, name: str, *arguments: object) -> tuple[Any, int]:
        """Return the result of a function of `jobs.py`, and the peak bytes of the process that ran it."""
        result = self.run_process(sys.executable, "-m", "benchmarks.speed.jobs", name, *arguments)
        return json.loads(result.output), result.peak_bytes
