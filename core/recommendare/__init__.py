"""Movie and friend recommendations, with reasons. `Recommendare` is the entry point.

docs/architecture.md maps the packages. Besides `facade`, the top-level modules are shared by every layer:

    records, filters     the records of a library, and the options of a list
    errors, progress     the exception types, and the progress callback
    config, limits       settings, and size limits
    validation, text     checks of arguments and configs; normalizing and formatting text
    cache, parallel      the in-memory cache, and the thread pool
    top_k, memory        top-k selection, and the memory available
    files, logs          atomic file writes, and logging with secrets redacted
    plugins, startup     entry points, and the two programs' start-up
"""

import logging

# Lazy, because the app's first frame and `--help` must not wait for NumPy and SciPy.
lazy from recommendare.errors import RecommendareError
lazy from recommendare.facade import Recommendare
lazy from recommendare.filters import Filters
lazy from recommendare.graph import FriendRecommender
lazy from recommendare.models import FittedModel, Model
lazy from recommendare.records import Movie, User
lazy from recommendare.results import Reason, Recommendation

__all__ = [
    "Filters",
    "FittedModel",
    "FriendRecommender",
    "Model",
    "Movie",
    "Reason",
    "Recommendare",
    "RecommendareError",
    "Recommendation",
    "User",
]

logging.getLogger(__name__).addHandler(logging.NullHandler())
