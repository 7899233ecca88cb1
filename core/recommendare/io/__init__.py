"""Readers and writers: everything that turns files into records and arrays, or back.

Each module imports only from those below it.

    datasets        `read_dataset`: finds the data set in a path or in-memory data, and builds it
    bundled         the data sets and the graph that ship with the package
    histories/      personal histories: other sites' exports, and our own
    remote/         downloads and TMDB
    side_tables     the item, user and friendship tables that accompany a ratings table
    movielens       the three MovieLens layouts
    scales          infers a ratings table's scale; detects sentinels, outliers and counts
    ratings         any table of users, items and ratings, and which column is which
    graph_files     `read_graph`: GraphML, GML, Pajek and adjacency matrices
    edge_lists      `EdgeList`, and tables with one edge in each row
    table_formats   `open_table`: format detection; Parquet, JSON arrays and in-memory data
    matrix_market   the Matrix Market format
    table           `Table`: batched, typed reading of delimited text and JSON lines
    cells           converts text to ids, numbers and times
    delimited       CSV records, dialect inference, and escaping of spreadsheet formulas
    columns         column declarations, and the matching of names to a header
    source_files    files in directories and zips; decompression and decoding
    options         what a user can specify in place of inference
"""

lazy from recommendare.io.bundled import BUNDLED_DATASETS, load_romeo_and_juliet
lazy from recommendare.io.datasets import read_dataset
lazy from recommendare.io.delimited import format_csv, unescape_formula
lazy from recommendare.io.edge_lists import EdgeList
lazy from recommendare.io.graph_files import read_graph
lazy from recommendare.io.histories.exports import serialize_picks, serialize_profile
lazy from recommendare.io.histories.reader import read_history
lazy from recommendare.io.options import HistoryOptions, LoadOptions
lazy from recommendare.io.ratings import read_ratings
