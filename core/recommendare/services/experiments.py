"""Evaluating algorithms, managing the saved runs, and comparing algorithms' lists."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from recommendare import evaluation, models, storage
from recommendare.data import Dataset
from recommendare.errors import InputError
from recommendare.files import expand_path, write_atomically
from recommendare.models import Pipeline
from recommendare.progress import Progress, ignore_progress
from recommendare.records import Id
from recommendare.services.friends import FriendService
from recommendare.services.graphs import GraphName, GraphService
from recommendare.services.session import Session
from recommendare.validation import check_int
lazy from recommendare.results.comparisons import Comparison
lazy from recommendare.results.experiment_definitions import DEFAULT_COMPARED_ALGORITHMS, PROTOCOLS
lazy from recommendare.results.experiments import Plan, Run, RunObserver
lazy from recommendare.results.friends import CLASSIC_ALGORITHMS, Agreement

# By default, `compare_everyone` samples as many users as give this many scores, but at least the minimum.
_MAX_COMPARED_SCORES, _MIN_COMPARED_USERS = 40_000_000, 200
# Its batch size adapts so that the library's lock is held for about this long at a time.
_TARGET_BATCH_SECONDS = 0.05


class ExperimentService:
    """Runs experiments and stores their results. An experiment never changes a library or a graph."""

    def __init__(self, session: Session, graphs: GraphService) -> None:
        self._session = session
        self._graphs = graphs
        self._runs = storage.RunRepository(session.store)

    def list_protocols(self, kind: str = "films") -> dict[str, str | None]:
        """List the evaluation protocols.

        Args:
            kind: `films` or `friends`.

        Returns:
            By protocol name, the reason why the open library does not support it, or None if it does.
        """
        names = [protocol.name for protocol in PROTOCOLS.values() if protocol.kind == kind]
        if kind != "films":
            return dict.fromkeys(names)
        dataset = self._get_dataset()
        return {name: evaluation.get_unsupported_reason(dataset, name) for name in names}

    def create_plan(
        self, base: Plan | None = None, /, *, settings: Mapping[str, Any] | None = None, **fields: Any
    ) -> Plan:
        """Return a validated plan for `evaluate`, with the default protocol and algorithms if none are given.

        Args:
            base: The plan to start from.
            settings: Applied to each algorithm that has them.
            **fields: Fields of `Plan` to change. The algorithm `all` stands for every algorithm. `sweep`
                may be a list, such as `["neighbours=1,3", "seed=0,1"]`, for a grid.

        Raises:
            InputError: A field or a setting is unknown or invalid.
        """
        return evaluation.build_plan(base, fields, settings, self._get_dataset)

    def evaluate(
        self,
        algorithms: Plan | Sequence[str] = (),
        protocol: str | None = None,
        *,
        workers: int | None = None,
        cluster: str | None = None,
        watch: RunObserver | None = None,
        progress: Progress = ignore_progress,
        **fields: Any,
    ) -> Run:
        """Run an experiment on the open library or, with `graph=`, on a graph, and save the run.

        If `watch` or `progress` raises `CancelledError`, the trials stop, and the finished part is saved
        and returned.

        Args:
            algorithms: Algorithm names, with optional settings as in `cosine:neighbours=20`; or a plan.
            protocol: A name from `list_protocols`.
            workers: The number of processes; by default one for each core.
            cluster: The address of a Dask scheduler, to use instead of local processes.
            watch: Called ten times a second with the partial run and each algorithm's progress.
            progress: The progress callback.
            **fields: As for `create_plan`.

        Returns:
            The saved run.

        Raises:
            InputError: The plan is invalid, or the data does not support its protocol.
        """
        if isinstance(algorithms, Plan):
            plan = self.create_plan(algorithms, protocol=protocol or algorithms.protocol, **fields)
        else:
            plan = self.create_plan(algorithms=algorithms, protocol=protocol, **fields)
        evaluation.reject_unused_options(plan)
        return self._run_experiment(plan, None, workers, cluster, watch, progress)

    def repeat(
        self,
        run: Run | str,
        *,
        workers: int | None = None,
        cluster: str | None = None,
        watch: RunObserver | None = None,
        progress: Progress = ignore_progress,
    ) -> Run:
        """Run a saved experiment again.

        Args:
            run: As for `find_run`.
            workers: As for `evaluate`.
            cluster: As for `evaluate`.
            watch: As for `evaluate`.
            progress: The progress callback.

        Returns:
            The new run. Its first note says whether the results are the same and, if not, why.

        Raises:
            NotFoundError: `run` is unknown.
            InputError: The run used a library other than the open one.
        """
        original = self.find_run(run)
        if original.plan.kind == "films" and original.source != self._session.library.name:
            raise InputError(f"That run used the library {original.source!r}. Open it, then repeat the run.")
        return self._run_experiment(original.plan, original, workers, cluster, watch, progress)

    def runs(self) -> list[Run]:
        """Return the saved runs, latest first."""
        return self._runs.list_runs()

    def find_run(self, run: Run | str) -> Run:
        """Return a saved run.

        Args:
            run: A run, its id, a unique prefix of its id, or `last`.

        Raises:
            NotFoundError: No run matches, or several do.
        """
        return run if isinstance(run, Run) else self._runs.find(run)

    def delete_run(self, run: Run | str) -> None:
        """Delete a saved run.

        Args:
            run: As for `find_run`.

        Raises:
            NotFoundError: `run` is unknown.
        """
        self._runs.delete(self.find_run(run))

    def format_run(self, run: Run | str, format: str = "markdown") -> str:
        """Return a run's report as text.

        Args:
            run: As for `find_run`.
            format: `csv`, `json` or `markdown`.

        Raises:
            NotFoundError: `run` is unknown.
            InputError: `format` is unknown.
        """
        return evaluation.format_run(self.find_run(run), format)

    def export_run(
        self, run: Run | str, path: str | Path, format: str | None = None, *, overwrite: bool = False
    ) -> Path:
        """Write a run's report to a file.

        Args:
            run: As for `find_run`.
            path: The file.
            format: As for `format_run`; by default taken from the suffix `.csv`, `.json` or `.md`.
            overwrite: Whether to replace an existing file.

        Returns:
            The absolute path of the file.

        Raises:
            NotFoundError: `run` is unknown.
            InputError: `format` is unknown, or the file exists.
        """
        path = expand_path(path).resolve()
        text = self.format_run(run, format or path.suffix.removeprefix("."))
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists already. Choose another name.", "path")
        with write_atomically(path) as file:
            file.write(text.encode())
        return path

    def _get_dataset(self) -> Dataset:
        with self._session.read_data() as data:
            return data.dataset

    def _run_experiment(
        self,
        plan: Plan,
        original: Run | None,
        workers: int | None,
        cluster: str | None,
        watch: RunObserver | None,
        progress: Progress,
    ) -> Run:
        if workers is not None:
            check_int(workers, "workers", 1)
            if cluster:
                raise InputError("A cluster has its own workers: give a number of workers or a cluster.")
        progress("Splitting the data", 0, 0)
        evaluator, source, generated = self._create_evaluator(plan, progress)
        experiment = evaluation.Experiment(
            evaluator, storage.generate_run_id(), source, generated=generated, original=original
        )
        try:
            experiment.run_trials(workers=workers, cluster=cluster, watch=watch, progress=progress)
        finally:
            # Partial results are saved after Ctrl+C or the loss of a cluster too.
            if experiment.run.results:
                self._runs.save(experiment.run)
        return experiment.run

    def _create_evaluator(self, plan: Plan, progress: Progress) -> tuple[evaluation.Evaluator, str, bool]:
        """Return an evaluator on a copy of the data, the data's name, and whether it is synthetic."""
        if plan.kind != "films":
            with self._graphs.read_graph(plan.graph) as live_graph:
                graph, info = live_graph.copy_graph(), live_graph.get_info()
            return evaluation.FriendEvaluator(graph, plan), info.name, info.generated
        with self._session.read() as library:
            snapshot = evaluation.LibrarySnapshot(library.data, library.get_rating_times(), progress)
        dataset = snapshot.build_dataset(plan)
        return evaluation.MovieEvaluator(dataset, plan), library.name, dataset.metadata.generated


class ComparisonService:
    """Shows where the lists of several movie or friend algorithms differ."""

    def __init__(self, session: Session, friends: FriendService) -> None:
        self._session = session
        self._friends = friends

    def compare(
        self,
        user: Id,
        algorithms: Sequence[str] = (),
        count: int = 10,
        *,
        graph: GraphName = None,
        seed: int = 0,
        progress: Progress = ignore_progress,
    ) -> Comparison:
        """Compare the lists that several algorithms give one user.

        Args:
            user: The user's id.
            algorithms: At least two names, with optional settings as in `cosine:neighbours=20`; or `all`.
            count: The length of each list.
            graph: A graph, to compare friend algorithms on it instead of movie algorithms.
            seed: The seed of the randomized algorithms.
            progress: The progress callback, for a friend algorithm that needs training.

        Returns:
            The lists, with each entry's rank and score under every algorithm.

        Raises:
            NotFoundError: `user` or `graph` is unknown.
            InputError: `algorithms` or `count` is invalid.
        """
        count = check_int(count, "count", 1)
        if not graph:
            with self._session.read() as library:
                viewer = library.data.get_viewer_by_id(user)
                return evaluation.compare_movie_lists(
                    _get_pipelines(library.models, algorithms, seed), viewer, count
                )
        names = [
            spec.algorithm
            for spec in evaluation.expand_compared_specs(algorithms or CLASSIC_ALGORITHMS, graph=graph)
        ]
        live_graph = self._friends.resolve_trained_graph(user, graph, names, progress)
        with live_graph.change_log.lock:
            node = live_graph.get_index(user)
            return evaluation.compare_friend_lists(
                live_graph.recommender, names, node, count, live_graph.get_label
            )

    def compare_everyone(
        self,
        algorithms: Sequence[str] = (),
        count: int = 10,
        *,
        graph: GraphName = None,
        people: int | None = None,
        seed: int = 0,
        progress: Progress = ignore_progress,
    ) -> Agreement:
        """Return which users get the same ordered list from every algorithm.

        Args:
            algorithms: As for `compare`.
            count: The length of each list.
            graph: A graph, to compare friend algorithms on all of its users.
            people: The size of the random sample of users, or 0 for all. The default depends on the
                size of the catalogue.
            seed: The seed of the sample and of the randomized algorithms.
            progress: The progress callback.

        Raises:
            NotFoundError: `graph` is unknown.
            InputError: An argument is invalid, or both `graph` and `people` are given.
        """
        count = check_int(count, "count", 1)
        if graph:
            if people:
                raise InputError(
                    "Everyone in a graph is compared, so it takes no number of people.", "people"
                )
            return self._friends.friend_agreement(
                graph, algorithms or CLASSIC_ALGORITHMS, count, progress=progress
            )
        with self._session.read() as library:
            data, pipelines = library.data, _get_pipelines(library.models, algorithms, seed)
            all_users = np.flatnonzero(data.users.present)
            default_size = max(_MAX_COMPARED_SCORES // len(data.films), _MIN_COMPARED_USERS)
        users = evaluation.sample_sorted(
            all_users, default_size if people is None else check_int(people, "people", 0), seed
        )
        same: list[Id] = []
        different: list[Id] = []
        start, batch_size = 0, 1
        while start < len(users):
            progress("Comparing", start, len(users))
            batch = users[start : start + batch_size]
            with library.change_log.lock:
                start_time = perf_counter()
                rankings = [models.rank_for_users(pipeline, batch, count) for pipeline in pipelines.values()]
            start += batch_size
            is_fast = perf_counter() - start_time < _TARGET_BATCH_SECONDS
            batch_size = batch_size * 2 if is_fast else max(batch_size // 2, 1)
            for user, first, *others in zip(batch.tolist(), *rankings, strict=True):
                is_same = all(np.array_equal(first, other) for other in others)
                (same if is_same else different).append(data.users.ids[user])
        note = f"A random sample: {len(users):,} of {len(all_users):,} people."
        notes = (note,) if len(users) < len(all_users) else ()
        return Agreement(tuple(pipelines), tuple(same), tuple(different), notes)


def _get_pipelines(pool: models.ModelPool, algorithms: Sequence[str], seed: int) -> dict[str, Pipeline]:
    specs = evaluation.expand_compared_specs(algorithms or DEFAULT_COMPARED_ALGORITHMS, seed=seed)
    return {spec.label: pool.get_pipeline(spec.algorithm, **spec.settings) for spec in specs}
