"""Serve jobs: read `[module.function, arguments]` from each line of stdin, and print its result as JSON."""

import json
import os
import sys
from importlib import import_module

# Peers print progress from native code too, so results use a duplicate of the descriptor.
results = os.fdopen(os.dup(sys.stdout.fileno()), "w")
os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
for line in sys.stdin:
    job, arguments = json.loads(line)
    module, function = job.split(".")
    result = getattr(import_module(f"benchmarks.peers.{module}"), function)(*arguments)
    print(json.dumps(result), file=results, flush=True)
