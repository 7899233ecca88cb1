"""The subprocess in which the jobs of `benchmarks.peers` run."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.common import ROOT

type PeerCall = Callable[..., Any]
"""Takes a job's `module.function` name and its arguments, and returns its result."""

PEER_PYTHON = Path(os.environ.get("RECOMMENDARE_PEER_PYTHON") or ROOT / ".venv-peers/bin/python").absolute()


@contextmanager
def start_peer_process() -> Iterator[PeerCall]:
    if not PEER_PYTHON.exists():
        sys.exit(f"{PEER_PYTHON} does not exist. Run `make bench-setup`, or set RECOMMENDARE_PEER_PYTHON.")
    command = [PEER_PYTHON, "-m", "benchmarks.peers"]
    with subprocess.Popen(
        command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:

        def call_peer(job: str, *arguments: object) -> Any:
            print(json.dumps([job, arguments], default=os.fspath), file=process.stdin, flush=True)
            if not (line := process.stdout.readline()):
                sys.exit(f"The peer job {job} failed; its traceback is above.")
            return json.loads(line)

        yield call_peer
