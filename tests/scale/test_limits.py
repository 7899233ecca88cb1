"""Input above a limit, and work that cannot fit in memory, is rejected early and with the amounts."""

import gzip
import os
import re
import subprocess
import sys
import time
import zipfile
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from recommendare import Recommendare, limits, memory
from recommendare.errors import LimitError, NotReadyError
from recommendare.io.source_files import SourceFile
from recommendare.models import Ease
from tests.support.libraries import create_library, generate_ratings

ROW_COUNT = 40_000


def write_ratings(path, row_count=ROW_COUNT):
    """Every line has the same length."""
    indices = np.arange(row_count)
    table = {"user": 100_000 + indices // 100, "item": 100 + indices % 100, "rating": 1 + indices % 5}
    pl.DataFrame(table).write_csv(path)
    return path


@pytest.fixture
def table(tmp_path):
    return write_ratings(tmp_path / "ratings.csv")


def with_small_blocks(path):
    return replace(SourceFile.from_path(path), block_bytes=2**13)


def exhaust_memory(monkeypatch):
    monkeypatch.setattr(limits, "MIN_CHECKED_MEMORY_BYTES", 0)
    monkeypatch.setattr(memory, "get_available_memory", lambda: 1_000)


def assert_load_rejected(source, message):
    """Return the fraction of the file that was read before the error."""
    fractions = [0]
    with Recommendare() as r:
        with pytest.raises(LimitError, match=message):
            r.load(source, progress=lambda _, done, total: fractions.append(done / max(total, 1)))
        assert r.libraries() == []
    return max(fractions)


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [
        ("MAX_RATINGS", ROW_COUNT - 1, "40,000 ratings is over the limit of 39,999"),
        ("MAX_USERS", 399, "400 people is over the limit of 399"),
        ("MAX_MOVIES", 99, "100 films is over the limit of 99"),
        ("MAX_FILE_BYTES", 1_000, r"520,017 bytes in .*ratings.csv is over the limit of 1,000"),
    ],
)
def test_limit_error_names_the_amount(table, monkeypatch, limit, value, message):
    monkeypatch.setattr(limits, limit, value)
    assert_load_rejected(with_small_blocks(table), message)


def test_table_exactly_at_the_limits_loads(table, monkeypatch):
    for limit, value in {
        "MAX_RATINGS": ROW_COUNT,
        "MAX_USERS": 400,
        "MAX_MOVIES": 100,
        "MAX_FILE_BYTES": 520_017,
    }.items():
        monkeypatch.setattr(limits, limit, value)
    with Recommendare() as r:
        assert r.load(with_small_blocks(table), prepare=False).ratings == ROW_COUNT


def test_estimated_row_count_above_the_limit_is_rejected_early(table, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RATINGS", ROW_COUNT // 2)
    assert (
        assert_load_rejected(with_small_blocks(table), "about 40,000 rows, over the limit of 20,000") < 0.05
    )


def test_zip_is_rejected_by_declared_size_before_reading(table, monkeypatch):
    with zipfile.ZipFile(path := table.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(table, table.name)
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 500_000)
    assert assert_load_rejected(path, "520,017 unpacked bytes is over the limit") == 0


def test_gzip_stops_at_the_unpacked_size_limit(table, monkeypatch):
    (path := table.with_suffix(".csv.gz")).write_bytes(gzip.compress(table.read_bytes()))
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 100_000)
    assert_load_rejected(with_small_blocks(path), r"10\d,\d+ unpacked bytes")


def test_overlong_field_error_names_the_line(tmp_path):
    path = tmp_path / "ratings.csv"
    path.write_text(f"user,item,rating\nann,{'x' * 2_000},4\nbob,{'x' * 2_001},5\n")
    assert_load_rejected(path, "line 3: the item is over the limit of 2,000 characters")


def test_too_many_friendships_are_rejected(tmp_path, monkeypatch):
    (path := tmp_path / "edges.txt").write_text("".join(f"{n} {n + 1}\n" for n in range(30)))
    monkeypatch.setattr(limits, "MAX_FRIENDSHIPS", 29)
    with Recommendare() as r, pytest.raises(LimitError, match="30 friendships is over the limit of 29"):
        r.load_graph(path)


def test_table_that_exceeds_memory_is_rejected_early(table, monkeypatch):
    exhaust_memory(monkeypatch)
    assert (
        assert_load_rejected(
            with_small_blocks(table), r"ratings.csv, about 40,000 rows, needs about .* GB is free"
        )
        < 0.05
    )


def test_fit_that_exceeds_memory_leaves_the_library_usable(monkeypatch):
    with create_library(*generate_ratings(0, 10, 60)) as r:
        exhaust_memory(monkeypatch)
        with pytest.raises(LimitError, match=r"Preparing \w+ needs about .* such as best"):
            r.recommend(1)
        assert r.recommend(1, 3, "best")


def test_memory_error_in_a_background_fit_becomes_limit_error(monkeypatch):
    def raise_memory_error(*_):
        raise MemoryError

    monkeypatch.setattr(Ease, "fit", raise_memory_error)
    create_library(*generate_ratings(0, 10, 60)).close()
    with Recommendare(live=False) as r, pytest.raises(LimitError, match="Preparing ease ran out of memory"):
        for _ in range(200):
            with suppress(NotReadyError):
                r.recommend(1, 3, "ease")
            time.sleep(0.1)


@pytest.mark.parametrize(
    ("membership", "cgroups", "expected"),
    [
        # Version 2, with the limit on a parent.
        (
            "0::/user/app",
            {"user/app": ("max", "anon 5"), "user": ("900", "anon 200\nfile 600")},
            [700],
        ),
        # Version 1 in a container, which sees its own group as the root.
        ("5:cpu:/other\n4:memory:/docker/abc", {"memory": ("500", "rss 1\ntotal_rss 100")}, [400]),
        ("0::/", {}, []),
    ],
)
def test_available_memory_respects_cgroup_limits(tmp_path, membership, cgroups, expected):
    (tmp_path / "membership").write_text(membership)
    for group, (limit, usage) in cgroups.items():
        (tmp_path / group).mkdir(parents=True, exist_ok=True)
        (tmp_path / group / ("memory.max" if membership[0] == "0" else "memory.limit_in_bytes")).write_text(
            limit
        )
        (tmp_path / group / "memory.stat").write_text(usage)
    assert list(memory.iter_cgroup_available_memory(tmp_path / "membership", tmp_path)) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_DATA")
def test_load_command_respects_rlimit_data(tmp_path):
    """The file is sparse: it has the size of 200 million rows, but only the first are on disk."""
    path = write_ratings(tmp_path / "ratings.csv", 3_000_000)
    os.truncate(path, 13 * 200_000_000)
    script = (
        "import resource, sys; resource.setrlimit(resource.RLIMIT_DATA, (3 * 10**9,) * 2);"
        "from recommendare.cli.main import main; sys.exit(main())"
    )
    thread_limits = dict.fromkeys(("OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "2")
    command = [sys.executable, "-c", script, "load", str(path)]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | thread_limits)
    match = re.search(r"about 200,000,000 rows, needs about (\S+) GB of memory, and (\S+) GB", result.stderr)
    assert result.returncode == 1 and match, result.stderr
    assert float(match[2]) < 3 < float(match[1])
