"""The accuracy and speed of matching by title and year in ml-32m's catalogue, against a rapidfuzz scan.

The matcher was developed on the odd rows of title-truth.csv; the even rows are held out.
"""

import csv
import random
import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from rapidfuzz import fuzz, process

from benchmarks.common import (
    Measurement,
    create_argument_parser,
    print_measurements,
    print_table,
    use_temporary_home,
)
from benchmarks.timing import time_call
from recommendare import Recommendare
from recommendare.results.histories import History, HistoryRow

ROW_COUNT, PEER_ROW_COUNT = 5_000, 200

type Records = list[dict[str, str]]


def read_records(path: Path) -> Records:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def load_catalogue(r: Recommendare, catalogue: Path, home: Path) -> None:
    """Add two generated ratings, which a load requires and matching ignores."""
    directory = shutil.copytree(catalogue, home / "catalogue", copy_function=shutil.copyfile)
    directory.chmod(0o700)
    (directory / "ratings.csv").write_text("userId,movieId,rating,timestamp\n1,1,5,1\n2,1,0.5,1\n")
    r.load(directory)


def measure_accuracy(r: Recommendare, name: str, truth: Records, catalogue_ids: set[int]) -> list[str]:
    rows = tuple(
        HistoryRow(record["title"], int(record["year"]) if record["year"] else None) for record in truth
    )
    counts: Counter[str] = Counter()
    for record, match in zip(truth, r.preview_import(History("", rows)).rows, strict=True):
        imdb_id = int(record["imdb_id"].removeprefix("tt"))
        counts["present"] += imdb_id in catalogue_ids
        if match.movie:
            counts["correct" if match.movie.imdb_id == imdb_id else "wrong"] += 1
        counts["offered"] += any(movie.imdb_id == imdb_id for movie in match.candidates)
    return [
        f"{len(rows):,} {name}",
        f"{counts['present']:,}",
        f"{counts['correct']:,} ({counts['correct'] / counts['present']:.1%})",
        str(counts["offered"]),
        f"{counts['wrong']} ({counts['wrong'] / len(rows):.2%})",
    ]


def measure_speed(r: Recommendare, truth: Records, titles: list[str], home: Path) -> Iterator[Measurement]:
    records = random.Random(0).choices(truth, k=ROW_COUNT)
    path = home / "history.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(("Title", "Year", "Rating"))
        writer.writerows((record["title"], record["year"], 4) for record in records)
    queries = [f"{record['title']} ({record['year']})" for record in records[:PEER_ROW_COUNT]]
    scan_seconds, _ = time_call(
        lambda: [process.extractOne(query, titles, scorer=fuzz.ratio) for query in queries]
    )
    peer = (f"rapidfuzz, extrapolated from {PEER_ROW_COUNT} rows", scan_seconds * ROW_COUNT / PEER_ROW_COUNT)
    yield Measurement(
        f"read and match {ROW_COUNT:,} rows, building the index", time_call(r.preview_import, path)[0], *peer
    )
    yield Measurement(
        f"read, match and save {ROW_COUNT:,} rows", time_call(r.import_history, {}, path)[0], *peer
    )


def main() -> None:
    data = create_argument_parser(__doc__).parse_args().data
    truth, catalogue = read_records(data / "title-truth.csv"), data / "ml-32m-catalogue"
    catalogue_ids = {int(link["imdbId"]) for link in read_records(catalogue / "links.csv")}
    titles = [movie["title"] for movie in read_records(catalogue / "movies.csv")]
    subsets = {"odd (development)": truth[::2], "even (held out)": truth[1::2], "all": truth}
    with use_temporary_home() as home, Recommendare(live=False) as r:
        load_catalogue(r, catalogue, home)
        print_measurements(measure_speed(r, truth, titles, home))
        rows = [measure_accuracy(r, name, subset, catalogue_ids) for name, subset in subsets.items()]
    print_table(("rows", "in the catalogue", "correct", "offered as a choice", "wrong, of all rows"), rows)


if __name__ == "__main__":
    main()
