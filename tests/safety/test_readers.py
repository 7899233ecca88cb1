"""For any bytes, a reader returns a result or raises a typed error that names the file or the cause.

Random bytes fail at the first check, so each case mutates a valid file.
`--hypothesis-profile long` tries many more examples.
"""

import gzip
import io
import re
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import networkx as nx
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recommendare import Recommendare
from recommendare.config import load_settings
from recommendare.errors import ConfigError, FormatError, LimitError
from tests.support import movielens

TABLE = "user,item,rating,date\nann,a,4.5,2020-01-30\nann,b,3,2020-02-01\nbo,a,1,2021-03-04 10:00\n"
ITEMS = "item,title,year,genres,imdb\na,Alien,1979,Horror|Sci-Fi,tt0078748\nb,Heat,1995,Crime,\n"
USERS = "user,name,age,gender\nann,Ann,30,F\nbo,Bo,,M\n"
IMDB = "Const,Your Rating,Date Rated,Title,Title Type,Year\ntt0114709,9,2024-01-31,Toy Story,Movie,1995\n"
LETTERBOXD = {
    "ratings.csv": "Date,Name,Year,Letterboxd URI,Rating\n2024-01-31,Toy Story,1995,x,4.5\n",
    "watchlist.csv": "Date,Name,Year,Letterboxd URI\n2024-01-31,Alien,1979,x\n",
    "lists/a.csv": "Letterboxd list export v7\nDate,Name\n2024-01-31,A\n\nPosition,Name,Year\n1,Heat,1995\n",
}
CONFIG = '[mongodb]\ndatabase = "a"\n[tmdb]\napi_key = "b"\n[keys]\nundo = "Z"\n'
GRAPH = nx.path_graph(["Ann Lee", "Bo", "Cy"])

_TOKENS = [*'\n\r\t ,;"|-.[]{}<>\0é', "::", "nan", "inf", "1e999", "9" * 25, "null", "-1", "0", "²"]
_REPLACEMENTS = st.binary(max_size=3) | st.sampled_from([token.encode() for token in _TOKENS])
# The offset in thousandths of the length, the number of bytes to delete, and the bytes to insert.
MUTATIONS = st.lists(
    st.tuples(st.integers(0, 999), st.sampled_from([0, 1, 1, 2, 4, 12, 10**6]), _REPLACEMENTS),
    min_size=1,
    max_size=3,
)


def create_parquet():
    pl.read_csv(TABLE.encode(), try_parse_dates=True).write_parquet(file := io.BytesIO())
    return file.getvalue()


def create_zip(files):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def capture_files(write):
    with TemporaryDirectory() as directory:
        write(Path(directory))
        return {path.name: path.read_bytes() for path in sorted(Path(directory).iterdir())}


def read_case(name):
    path = Path(__file__).parents[1] / "cases" / name
    return {file.name: file.read_bytes() for file in (path.iterdir() if path.is_dir() else [path])}


def load_dataset(r, path):
    r.delete_library(r.load(path, "read", prepare=False).name)


def load_graph(r, path):
    r.delete_graph(r.load_graph(path, "read").name)


def preview_import(r, path):
    r.preview_import(path)


def load_config(r, path):
    load_settings(home=path.parent)


def export_profile(r):
    return capture_files(lambda directory: r.export_profile(1, directory / "me.json"))


READERS = {
    "ml-100k": (load_dataset, lambda r: capture_files(movielens.write_ml_100k)),
    "ml-1m": (load_dataset, lambda r: capture_files(movielens.write_ml_1m)),
    "ml-latest": (load_dataset, lambda r: capture_files(movielens.write_ml_latest)),
    "zip": (load_dataset, lambda r: {"set.zip": create_zip(capture_files(movielens.write_ml_latest))}),
    "table": (load_dataset, lambda r: {"ratings.csv": TABLE}),
    "side tables": (load_dataset, lambda r: {"ratings.csv": TABLE, "items.csv": ITEMS, "people.csv": USERS}),
    "gzip": (load_dataset, lambda r: {"ratings.csv.gz": gzip.compress(TABLE.encode(), mtime=0)}),
    "parquet": (load_dataset, lambda r: {"ratings.parquet": create_parquet()}),
    "matrix market": (load_dataset, lambda r: read_case("ratings.mtx")),
    "json lines": (load_dataset, lambda r: read_case("reviews.jsonl")),
    "recbole": (load_dataset, lambda r: read_case("recbole")),
    "adjacency matrix": (load_graph, lambda r: read_case("graph.mtx")),
    "pajek": (load_graph, lambda r: read_case("graph.net")),
    "trakt": (preview_import, lambda r: read_case("trakt")),
    "netflix": (preview_import, lambda r: read_case("NetflixViewingHistory.csv")),
    "simkl": (preview_import, lambda r: read_case("simkl.csv")),
    "edge list": (load_graph, lambda r: {"edges.csv": "source,target,weight\n1,2,1\n2,3,0.5\n3,4,-1\n"}),
    "graphml": (load_graph, lambda r: {"edges.graphml": "\n".join(nx.generate_graphml(GRAPH))}),
    "gml": (load_graph, lambda r: {"edges.gml": "\n".join(nx.generate_gml(GRAPH))}),
    "imdb": (preview_import, lambda r: {"ratings.csv": IMDB}),
    "letterboxd": (preview_import, lambda r: LETTERBOXD),
    "letterboxd zip": (preview_import, lambda r: {"letterboxd.zip": create_zip(LETTERBOXD)}),
    "profile": (preview_import, export_profile),
    "config": (load_config, lambda r: {"config.toml": CONFIG}),
}


# Errors about the data as a whole, which name their cause and no file.
DATASET_ERROR = re.compile("Ratings must run from 0|is over the limit of")


@pytest.mark.parametrize("format_name", READERS)
def test_mutated_file_gives_a_result_or_an_error_that_names_the_cause(format_name, tmp_path):
    read, create_files = READERS[format_name]
    expected_errors = ConfigError if read is load_config else (FormatError, LimitError)
    directory = tmp_path / "input"

    def write_files(files):
        for name, content in files.items():
            (path := directory / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return path if len(files) == 1 else directory

    with Recommendare() as r:
        r.load("classroom", prepare=False)
        files = {
            name: text.encode() if isinstance(text, str) else text for name, text in create_files(r).items()
        }
        read(r, write_files(files))

        @settings(max_examples=settings().max_examples // 2)
        @given(st.sampled_from(sorted(files)), MUTATIONS)
        def check_mutated_file(name, mutations):
            content = files[name]
            for thousandths, deleted_count, replacement in mutations:
                offset = len(content) * thousandths // 1000
                content = content[:offset] + replacement + content[offset + deleted_count :]
            try:
                read(r, write_files(files | {name: content}))
            except expected_errors as error:
                assert str(directory) in str(error) or DATASET_ERROR.search(str(error))

        check_mutated_file()
