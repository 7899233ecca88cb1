import threading

import pytest

from recommendare.errors import CancelledError
from recommendare.parallel import ParallelExecutor, map_in_threads


@pytest.mark.parametrize("max_workers", [0, 3])
def test_run_all_processes_every_item_and_reports_on_calling_thread(max_workers):
    reports, processed = set(), []

    def record_progress(*stage):
        reports.add((threading.current_thread(), *stage))

    with ParallelExecutor(max_workers, record_progress) as executor:
        executor.set_stage("Adding", 1, 2)
        executor.run_all(processed.append, range(10), chunk_size=3)
    assert sorted(processed) == list(range(10))
    assert reports == {(threading.current_thread(), "Adding", 1, 2)}


@pytest.mark.parametrize("max_workers", [0, 1])
def test_task_exception_propagates(max_workers):
    with ParallelExecutor(max_workers) as executor:
        future = executor.submit(divmod, 1, 0)
        assert isinstance(future.exception(), ZeroDivisionError)
        with pytest.raises(ZeroDivisionError):
            executor.run(lambda: 1 / 0)


def test_progress_callback_cancels_pending_tasks_while_one_runs():
    started = []

    def cancel(*stage):
        raise CancelledError

    def run_slowly(item):
        started.append(item)
        threading.Event().wait(0.2)

    with pytest.raises(CancelledError), ParallelExecutor(1, cancel) as executor:
        executor.run_all(run_slowly, range(100))
    assert len(started) < 100


@pytest.mark.parametrize("count", [0, 2, 50])
def test_map_in_threads_preserves_order(count):
    assert list(map_in_threads(str, range(count))) == [str(number) for number in range(count)]
