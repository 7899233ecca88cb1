"""A real Dask scheduler and two worker processes, all on loopback."""

import os
import socket
import subprocess
import sys

import pytest

from recommendare.errors import RecommendareError
from tests.support.experiments import get_reproducible_results

distributed = pytest.importorskip("distributed")

_WORKER_SCRIPT = """
import asyncio, sys
from distributed import Worker

async def serve():
    async with Worker(sys.argv[1], nthreads=1, host="127.0.0.1", dashboard=False,
                      dashboard_address="127.0.0.1:0") as worker:
        await worker.finished()

asyncio.run(serve())
"""


@pytest.fixture
def cluster(stub_algorithms, tmp_path):
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with distributed.LocalCluster(n_workers=0, scheduler_port=0, **options) as scheduler:
        python_path = os.pathsep.join(filter(None, [str(stub_algorithms), os.environ.get("PYTHONPATH")]))
        env = os.environ | {"PYTHONPATH": python_path, "DASK_TEMPORARY_DIRECTORY": str(tmp_path)}
        command = [sys.executable, "-c", _WORKER_SCRIPT, scheduler.scheduler_address]
        workers = [subprocess.Popen(command, env=env) for _ in range(2)]
        try:
            with distributed.Client(scheduler, set_as_default=False) as client:
                client.wait_for_workers(2, timeout=60)
            yield scheduler, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_results_are_unchanged_when_worker_is_killed(small_library, cluster, stub_algorithms):
    scheduler, workers = cluster
    killed = []

    def kill_busy_worker(run, unfinished):
        if not killed and any(model.label == "slow" and model.fraction_done > 0 for model in unfinished):
            killed.append(
                next(worker for worker in workers if (stub_algorithms / f"blocked-{worker.pid}").exists())
            )
            killed[0].kill()
            killed[0].wait()
            (stub_algorithms / "release").touch()

    names = ["slope-one", "slow", "serendipity"]
    run = small_library.evaluate(names, folds=3, cluster=scheduler.scheduler_address, watch=kill_busy_worker)
    assert len(killed) == len(scheduler.scheduler.workers) == 1
    assert not run.all_notes
    assert get_reproducible_results(run) == get_reproducible_results(small_library.evaluate(names, folds=3))
    friends = small_library.evaluate(protocol="removal", cluster=scheduler.scheduler_address)
    assert get_reproducible_results(friends) == get_reproducible_results(small_library.repeat(friends))


def test_unreachable_scheduler_raises_cluster_error(small_library):
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        with pytest.raises(RecommendareError, match=r"scheduler at 127\.0\.0\.1"):
            small_library.evaluate(["baseline"], cluster=f"127.0.0.1:{unused_socket.getsockname()[1]}")
