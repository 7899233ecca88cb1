"""`Recommendare`, the entry point for programs, the command line and the app."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Concatenate, Protocol, Self, cast, overload

from recommendare.config import load_settings
from recommendare.models import DEFAULT_MODEL
from recommendare.results import Edit, TrainingProgress
from recommendare.services.backups import BackupService
from recommendare.services.diagnostics import doctor
from recommendare.services.experiments import ComparisonService, ExperimentService
from recommendare.services.friends import FriendService
from recommendare.services.graphs import GraphService
from recommendare.services.histories import ExportService, ImportService
from recommendare.services.libraries import LibraryService
from recommendare.services.movies import MovieDetailsService, MovieService
from recommendare.services.ratings import RatingService
from recommendare.services.recommendations import RecommendationService
from recommendare.services.session import Session
from recommendare.services.users import UserService
from recommendare.storage.backends import Store, open_store


class _Method[**P, R](Protocol):
    """The type of a method. Type checkers disagree on whether a plain `Callable` binds `self`."""

    @overload
    def __get__(self, instance: None, owner: type, /) -> Callable[Concatenate[Recommendare, P], R]: ...
    @overload
    def __get__(self, instance: Recommendare, owner: type, /) -> Callable[P, R]: ...


def _delegate[S, **P, R](attribute: str, method: Callable[Concatenate[S, P], R]) -> _Method[P, R]:
    """Return a facade method that calls `method` on the service in `attribute`.

    It has the signature and the docstring of `method`, both at run time and for type checkers.
    """

    @wraps(method)
    def call_service(self: Recommendare, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return method(getattr(self, attribute), *args, **kwargs)

    return cast(_Method[P, R], call_service)


class Recommendare:
    """A connection to a store and one of its libraries. It is a context manager, and is thread-safe.

    Every write is atomic, and durable when it returns. Besides the errors that it lists, any method may
    raise `StoreError`, and one that needs a library may raise `NoLibraryError` or `RemovedError`. A
    `progress` callback receives `(stage, done, total)`, and may raise `CancelledError` to stop the call.

    Args:
        library: The name of the library to open; by default the current one, at its first use.
        mongodb: A MongoDB URI. It overrides the environment and `.config`.
        home: The directory for data, cache and settings. It overrides the environment.
        live: Whether each call first reads other programs' changes, and waits for the models it needs.
            If false, reads use the data in memory until `refresh` or a write, and a call that needs an
            unfitted model raises `NotReadyError` while the model is fitted in the background.
        refit: Whether fitted models are refitted as ratings accumulate.
        store: An open store to use instead of the configured one. `close` closes it.

    Attributes:
        settings: The resolved configuration.
        session: The underlying store and library, for tools and tests. Its interface may change.
        default_algorithm: The name of the movie algorithm that is used when none is given.

    Raises:
        ConfigError: The settings are invalid.
        NotFoundError: `library` is unknown.
        StoreError: The store cannot be opened.
    """

    default_algorithm = DEFAULT_MODEL.name

    def __init__(
        self,
        library: str | None = None,
        *,
        mongodb: str | None = None,
        home: str | Path | None = None,
        live: bool = True,
        refit: bool = True,
        store: Store | None = None,
    ) -> None:
        self.settings = load_settings(mongodb=mongodb, home=home)
        backend = open_store(self.settings) if store is None else store
        self.session = session = Session(self.settings, backend, live=live, refit=refit)
        self._libraries = LibraryService(session)
        self._users = UserService(session)
        self._movies = MovieService(session)
        self._details = MovieDetailsService(session)
        self._ratings = RatingService(session)
        self._recommendations = RecommendationService(session)
        self._imports = ImportService(session)
        self._exports = ExportService(session, self._recommendations)
        self._graphs = GraphService(session)
        self._friends = FriendService(session, self._graphs)
        self._experiments = ExperimentService(session, self._graphs)
        self._comparisons = ComparisonService(session, self._friends)
        self._backups = BackupService(session, self._graphs)
        if library is not None:
            try:
                session.set_library(session.repository.open(library))
            except BaseException:
                self.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop any background fit, and close the store."""
        self._details.close()
        self.session.close()

    def refresh(self) -> bool:
        """Apply other programs' changes and finished background fits, and return whether there were any."""
        return self.session.refresh() | self.refresh_graphs()

    def refresh_models(self) -> bool:
        """Apply finished background fits without reading the store, and return whether there were any."""
        return self.session.refresh_models()

    @property
    def last_edit(self) -> Edit | None:
        """What this thread's latest write saved to the library, or None if it changed nothing."""
        return self.session.last_edit

    @last_edit.setter
    def last_edit(self, edit: Edit | None) -> None:
        self.session.last_edit = edit

    @property
    def preparation(self) -> TrainingProgress | None:
        """The progress of the model that is being fitted in the background, or None."""
        return self._recommendations.get_training_progress()

    @property
    def store_kind(self) -> str:
        """`SQLite` or `MongoDB`."""
        return self.session.store.kind

    @property
    def store_location(self) -> str:
        """The store's file or server, without credentials."""
        return self.session.store.location

    @property
    def tmdb_on(self) -> bool:
        """Whether a TMDB key is set and the `tmdb` extra is installed. No request is sent."""
        return self._details.is_enabled

    # Libraries and their changes
    sources = staticmethod(LibraryService.sources)
    load = _delegate("_libraries", LibraryService.load)
    info = _delegate("_libraries", LibraryService.info)
    libraries = _delegate("_libraries", LibraryService.libraries)
    use = _delegate("_libraries", LibraryService.use)
    reopen = _delegate("_libraries", LibraryService.reopen)
    deletion_warning = _delegate("_libraries", LibraryService.deletion_warning)
    delete_library = _delegate("_libraries", LibraryService.delete_library)
    history = _delegate("_libraries", LibraryService.history)
    undo = _delegate("_libraries", LibraryService.undo)
    late_edits = _delegate("_libraries", LibraryService.late_edits)

    # Users
    register_user = _delegate("_users", UserService.register_user)
    update_user = _delegate("_users", UserService.update_user)
    update_user_likes = _delegate("_users", UserService.update_user_likes)
    delete_user = _delegate("_users", UserService.delete_user)
    check_user = _delegate("_users", UserService.check_user)
    user = _delegate("_users", UserService.user)
    has_user = _delegate("_users", UserService.has_user)
    find_user = _delegate("_users", UserService.find_user)
    search_users = _delegate("_users", UserService.search_users)
    profile = _delegate("_users", UserService.profile)
    similarity = _delegate("_users", UserService.similarity)
    neighbours = _delegate("_users", UserService.neighbours)

    # Movies
    add_movie = _delegate("_movies", MovieService.add_movie)
    check_movie = _delegate("_movies", MovieService.check_movie)
    movie = _delegate("_movies", MovieService.movie)
    find_movie = _delegate("_movies", MovieService.find_movie)
    search_movies = _delegate("_movies", MovieService.search_movies)
    deviation = _delegate("_movies", MovieService.deviation)

    # Details from TMDB
    require_tmdb = _delegate("_details", MovieDetailsService.require_tmdb)
    details = _delegate("_details", MovieDetailsService.details)
    cached_details = _delegate("_details", MovieDetailsService.cached_details)
    fetch_details = _delegate("_details", MovieDetailsService.fetch_details)
    search_tmdb = _delegate("_details", MovieDetailsService.search_tmdb)
    tmdb_fields = _delegate("_details", MovieDetailsService.tmdb_fields)

    # Ratings and marks
    user_rate_movie = _delegate("_ratings", RatingService.user_rate_movie)
    rate_movies = _delegate("_ratings", RatingService.rate_movies)
    remove_rating = _delegate("_ratings", RatingService.remove_rating)
    ratings = _delegate("_ratings", RatingService.ratings)
    mark_movie = _delegate("_ratings", RatingService.mark_movie)
    marks = _delegate("_ratings", RatingService.marks)

    # Recommendations
    algorithms = staticmethod(RecommendationService.algorithms)
    recommend = _delegate("_recommendations", RecommendationService.recommend)
    recommend_many = _delegate("_recommendations", RecommendationService.recommend_many)
    predict = _delegate("_recommendations", RecommendationService.predict)
    predict_many = _delegate("_recommendations", RecommendationService.predict_many)
    explain = _delegate("_recommendations", RecommendationService.explain)
    check_filters = _delegate("_recommendations", RecommendationService.check_filters)
    similar = _delegate("_recommendations", RecommendationService.similar)
    questions = _delegate("_recommendations", RecommendationService.questions)
    movie_night = _delegate("_recommendations", RecommendationService.movie_night)
    taste = _delegate("_recommendations", RecommendationService.taste)
    predict_rating = _delegate("_recommendations", RecommendationService.predict_rating)
    fast_recommender = _delegate("_recommendations", RecommendationService.fast_recommender)
    best_recommender = _delegate("_recommendations", RecommendationService.best_recommender)
    serendipity_recommender = _delegate("_recommendations", RecommendationService.serendipity_recommender)
    prepare = _delegate("_recommendations", RecommendationService.prepare)
    watch_training = _delegate("_recommendations", RecommendationService.watch_training)

    # Imports and exports
    read_history = staticmethod(ImportService.read_history)
    preview_import = _delegate("_imports", ImportService.preview_import)
    import_history = _delegate("_imports", ImportService.import_history)
    kept_rows = _delegate("_imports", ImportService.kept_rows)
    get_kept_history = _delegate("_imports", ImportService.get_kept_history)
    lists = _delegate("_imports", ImportService.lists)
    travellers = _delegate("_imports", ImportService.travellers)
    bring = _delegate("_imports", ImportService.bring)
    export_profile = _delegate("_exports", ExportService.export_profile)
    export_picks = _delegate("_exports", ExportService.export_picks)

    # Graphs
    graphs = _delegate("_graphs", GraphService.graphs)
    get_graph_info = _delegate("_graphs", GraphService.get_graph_info)
    friend_graph = _delegate("_graphs", GraphService.friend_graph)
    load_graph = _delegate("_graphs", GraphService.load_graph)
    delete_graph = _delegate("_graphs", GraphService.delete_graph)
    set_friendship = _delegate("_graphs", GraphService.set_friendship)
    undo_in_graph = _delegate("_graphs", GraphService.undo_in_graph)
    refresh_graphs = _delegate("_graphs", GraphService.refresh_graphs)
    friends_of = _delegate("_graphs", GraphService.friends_of)
    friends_ratings = _delegate("_graphs", GraphService.friends_ratings)
    attach_friendships = _delegate("_graphs", GraphService.attach_friendships)

    # Friends
    friend_algorithms = staticmethod(FriendService.friend_algorithms)
    suggest_friends = _delegate("_friends", FriendService.suggest_friends)
    prepare_friend_algorithm = _delegate("_friends", FriendService.prepare_friend_algorithm)
    taste_neighbours = _delegate("_friends", FriendService.taste_neighbours)
    list_friends_in_graph = _delegate("_friends", FriendService.list_friends_in_graph)
    search_graph = _delegate("_friends", FriendService.search_graph)
    friend_chain = _delegate("_friends", FriendService.friend_chain)
    friend_agreement = _delegate("_friends", FriendService.friend_agreement)
    friend_trials = _delegate("_friends", FriendService.friend_trials)
    sketch = _delegate("_friends", FriendService.sketch)
    sketch_chain = _delegate("_friends", FriendService.sketch_chain)

    # Experiments
    list_protocols = _delegate("_experiments", ExperimentService.list_protocols)
    create_plan = _delegate("_experiments", ExperimentService.create_plan)
    evaluate = _delegate("_experiments", ExperimentService.evaluate)
    repeat = _delegate("_experiments", ExperimentService.repeat)
    runs = _delegate("_experiments", ExperimentService.runs)
    find_run = _delegate("_experiments", ExperimentService.find_run)
    delete_run = _delegate("_experiments", ExperimentService.delete_run)
    format_run = _delegate("_experiments", ExperimentService.format_run)
    export_run = _delegate("_experiments", ExperimentService.export_run)
    compare = _delegate("_comparisons", ComparisonService.compare)
    compare_everyone = _delegate("_comparisons", ComparisonService.compare_everyone)

    # Administration
    backup = _delegate("_backups", BackupService.backup)
    check_backup_path = _delegate("_backups", BackupService.check_backup_path)
    preview_restore = _delegate("_backups", BackupService.preview_restore)
    restore = _delegate("_backups", BackupService.restore)
    doctor = staticmethod(doctor)
