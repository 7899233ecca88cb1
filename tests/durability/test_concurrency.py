"""Several processes on one store."""

from recommendare import Recommendare
from tests.durability.processes import assert_no_write_is_lost
from tests.durability.settings import LONG


def test_eight_concurrent_writers_lose_no_write(backend):
    with Recommendare() as r:
        assert_no_write_is_lost(r, 8, 500 if LONG else 25)


def test_refresh_reads_only_new_entries(backend, monkeypatch):
    with Recommendare() as writer, Recommendare(live=False) as reader:
        writer.load("classroom", prepare=False)
        for age in range(1, 31):
            writer.update_user(1, {"age": age})
        reader.refresh()
        read_log, entries_read = reader.session.backend.read_log, []

        def record_read(log_id, start):
            entries = read_log(log_id, start)
            entries_read.extend(entries)
            return entries

        monkeypatch.setattr(reader.session.backend, "read_log", record_read)
        data = reader.session.library.data
        writer.user_rate_movie(1, 2, 1.5)
        assert reader.refresh() and reader.ratings(1)[2] == 1.5
        # The new entry, and its predecessor to verify the chain of checksums.
        assert len(entries_read) == 2
        assert reader.session.library.data is data
