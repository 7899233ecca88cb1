"""A library's data in memory: an immutable data set, and overlays of what users entered since.

arrays       strings and ids held in NumPy arrays
sparse       operations on CSR matrices
dataset      `Dataset`: typed arrays that can be stored and memory-mapped
build        builds a `Dataset` from a reader's tables
tables       the current movies and users
ratings      the current rating matrix
movie_data   `MovieData`, which combines those, and `Viewer`, one user's ratings
titles       parsing, normalizing and comparing titles
title_index  the index behind `search` and `matching`
search       finds movies and users from typed text
matching     links the rows of an imported history to the catalogue
"""

lazy from recommendare.data.arrays import Arrays, IdMap, StringArray, is_integer_id
lazy from recommendare.data.build import IdColumn, RatingTable, TagTable, build_dataset
lazy from recommendare.data.dataset import (
    Dataset,
    DatasetMetadata,
    MovieArrays,
    RatingArrays,
    TagArrays,
    UserArrays,
    compare_ratings,
    has_same_content,
)
lazy from recommendare.data.matching import MovieMatcher, is_same_movie, match_history
lazy from recommendare.data.movie_data import MovieData, Viewer
lazy from recommendare.data.ratings import RatingEdits, RatingMatrix
lazy from recommendare.data.search import (
    build_search_index,
    find_movies_by_title,
    find_users_by_name,
    resolve_movie,
    resolve_user,
    search_movies,
    search_users,
)
lazy from recommendare.data.sparse import (
    BLOCK_NNZ,
    binarize,
    get_row_indices,
    iter_row_blocks,
    multiply_by_neighbours,
    pad_matrix,
    replace_values,
)
lazy from recommendare.data.tables import Catalogue, UserAttributes, UserTable
lazy from recommendare.data.titles import convert_number_words, parse_title, tokenize_title
