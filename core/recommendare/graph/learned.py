"""The `learned` algorithm: a ranker trained to recover edges that are held out of the graph itself."""

import hashlib
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Annotated, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recommendare import memory
from recommendare.graph.candidates import Candidates, score_candidates
from recommendare.graph.graph import Graph
from recommendare.graph.scorers import INFLUENCE, FittedScorer, ScoreTerms, score_influence
from recommendare.progress import Progress
from recommendare.validation import (
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    Range,
    UnitFloat,
    validate_fields,
)

logger = logging.getLogger(__name__)

type Arrays = dict[str, np.ndarray]
type ArrayCache = Callable[[str, Callable[[], Arrays]], Arrays]
"""Returns the arrays stored under a key, and calls the function to build them if there are none."""

# Part of the cache key. Increment it when the features, the training or a default changes.
_VERSION = 2
_TRAINING_BYTES_PER_EDGE = 200
_RIDGE_PENALTY = 0.5
_RIDGE_ITERATIONS = 6
# The stored keys of the feature means, the feature scales and the fields of `_Weights`.
_ARRAY_KEYS = ("centre", "spread", "inner", "bias", "outer", "direct")
# A fallback is cached as an index into this tuple.
_FALLBACK_KEY = "refusal"
_FALLBACK_NOTES = (
    "This graph is too small to learn from, so learned is influence here.",
    "Learning did not clearly beat influence on this graph, so learned is influence here.",
)
_TOO_SMALL, _NO_IMPROVEMENT = range(2)


@dataclass(frozen=True)
class LearnedConfig:
    """Hyperparameters of `learned`. An example is one user's candidates in one fold.

    Attributes:
        min_edges: With fewer edges, the algorithm falls back to `influence`.
        min_examples: With fewer training examples, it falls back to `influence`.
        max_examples: Sampling stops at this number of examples.
        max_edge_visits: Sampling also stops when it has read this number of adjacency entries.
        folds: The edges are partitioned into this many folds, which are held out in turn.
        validation_fraction: The fraction of users on whom the ranker must beat `influence`.
        positives: The maximum number of held-out friends in an example.
        hard_negatives: The number of negatives with the highest `influence` in an example.
        sampled_negatives: The size of the stratified sample of the other negatives.
        seed: The seed of the sampling and of the training.
        hidden_units: The width of the ReLU layer.
        batch_size: Training examples in each step.
        max_steps: Training takes one step for each example, up to this limit.
        learning_rate: The initial rate, which decays linearly to 0.
        weight_decay: The decoupled L2 penalty.
        focus: Each positive's gradient is weighted by its probability to this power. This favours
            positives that already rank high, as the reciprocal rank does.
    """

    min_edges: PositiveInt = 300
    min_examples: PositiveInt = 80
    max_examples: PositiveInt = 5000
    max_edge_visits: PositiveInt = 250_000_000
    folds: Annotated[int, Range(2)] = 10
    validation_fraction: UnitFloat = 0.2
    positives: PositiveInt = 12
    hard_negatives: PositiveInt = 36
    sampled_negatives: PositiveInt = 24
    seed: NonNegativeInt = 0
    hidden_units: PositiveInt = 32
    batch_size: PositiveInt = 32
    max_steps: PositiveInt = 2400
    learning_rate: PositiveFloat = 0.01
    weight_decay: NonNegativeFloat = 0.1
    focus: NonNegativeFloat = 0.25

    def __post_init__(self) -> None:
        validate_fields(self)


def fit_learned_scorer(
    config: LearnedConfig, graph: Graph, progress: Progress, cache: ArrayCache | None = None
) -> FittedScorer:
    """Return a scorer whose scores sum to 1 over a user's candidates, or else `influence` with a note."""
    if graph.edge_count < config.min_edges:
        return INFLUENCE._replace(note=_FALLBACK_NOTES[_TOO_SMALL])
    digest = hashlib.sha256(graph.list_edges().tobytes())
    if config != LearnedConfig():
        digest.update(repr(config).encode())
    train = partial(_train_and_validate, config, graph, progress)
    arrays = cache(f"learned-{_VERSION}-{digest.hexdigest()[:32]}", train) if cache else train()
    if _FALLBACK_KEY in arrays:
        return INFLUENCE._replace(note=_FALLBACK_NOTES[arrays[_FALLBACK_KEY][0]])
    return FittedScorer(partial(_score_with_network, _Network.from_arrays(arrays)), _explain_probability)


def _score_with_network(network: _Network, block: Candidates) -> np.ndarray:
    scores = score_influence(block)  # Generates the candidates. Every score is overwritten.
    for row, row_slice in enumerate(block.list_row_slices()):
        if len(candidates := block.indices[row_slice]):
            removed_friend = -1 if block.removed_friends is None else block.removed_friends[row]
            features = _compute_features(block.graph, block.get_friends(row), candidates, removed_friend)
            scores[row_slice] = network.predict_probabilities(features)
    return scores


def _explain_probability(terms: ScoreTerms) -> str:
    mutual_friends = f"{terms.format_mutual_count()} ({terms.format_terms()})"
    return f"{terms.score:.1%} chance of being the next friend, from {mutual_friends} and their ties"


class _Query(NamedTuple):
    """One user's candidates in a graph without one fold of its edges. The held-out friends are positive."""

    graph: Graph
    user: int
    candidates: np.ndarray
    influence: np.ndarray
    is_positive: np.ndarray

    def compute_features(self) -> np.ndarray:
        return _compute_features(self.graph, self.graph.get_friends(self.user), self.candidates)

    def sum_reciprocal_ranks(self, scores: np.ndarray) -> float:
        """Rank each positive among the negatives, with ties at their middle rank."""
        negatives, positives = np.sort(-scores[~self.is_positive]), -scores[self.is_positive]
        doubled_ranks = 2 + negatives.searchsorted(positives) + negatives.searchsorted(positives, "right")
        return float((2 / doubled_ranks).sum())

    def sample_example(self, config: LearnedConfig, rng: np.random.Generator) -> _Examples:
        positives = rng.permutation(np.flatnonzero(self.is_positive))[: config.positives]
        order, hard_count = np.argsort(-self.influence), config.hard_negatives
        hard, easy = np.split(order[~self.is_positive[order]], [hard_count])
        # The strata widen geometrically with the rank, and one negative represents each.
        boundaries = np.geomspace(hard_count, hard_count + len(easy), config.sampled_negatives + 1)
        boundaries = np.unique(boundaries.round()).astype(int) - hard_count
        rows = np.concatenate([positives, hard, easy[rng.integers(boundaries[:-1], boundaries[1:])]])
        padded_size = config.positives + hard_count + config.sampled_negatives
        negative_weights = np.zeros(padded_size, np.float32)
        negative_weights[len(positives) : len(rows)] = np.append(np.ones(len(hard)), np.diff(boundaries))
        features = self.compute_features()[np.resize(rows, padded_size)].astype(np.float32)
        return _Examples(features, np.arange(padded_size) < len(positives), negative_weights)


def _train_and_validate(config: LearnedConfig, graph: Graph, progress: Progress) -> Arrays:
    """Return the arrays of the network, or the reason for the fallback."""
    memory.require_memory(_TRAINING_BYTES_PER_EDGE * graph.edge_count, "Training learned on this graph")
    start_time, rng = perf_counter(), np.random.default_rng(config.seed)
    is_validation_user = rng.random(len(graph)) < config.validation_fraction
    examples, validation_queries = [], []
    for query in _generate_queries(config, graph, rng, progress):
        if is_validation_user[query.user]:
            validation_queries.append(query)
        else:
            examples.append(query.sample_example(config, rng))
    if len(examples) < config.min_examples:
        return {_FALLBACK_KEY: np.array([_TOO_SMALL])}
    stacked = _Examples(*map(np.stack, zip(*examples, strict=True)))
    network = _train_network(stacked, config, rng, progress)
    logger.info("Trained learned on %d examples in %.1f s", len(examples), perf_counter() - start_time)

    gains = np.zeros(len(validation_queries))
    for index, query in enumerate(validation_queries):
        progress("Checking", index, len(gains))
        probabilities = network.predict_probabilities(query.compute_features())
        gains[index] = query.sum_reciprocal_ranks(probabilities) - query.sum_reciprocal_ranks(query.influence)
    # The total gain must exceed its standard error.
    if gains.sum() > np.linalg.norm(gains):
        return network.to_arrays()
    return {_FALLBACK_KEY: np.array([_NO_IMPROVEMENT])}


def _generate_queries(
    config: LearnedConfig, graph: Graph, rng: np.random.Generator, progress: Progress
) -> Iterator[_Query]:
    query_count = edge_visits = 0
    for held_out_edges in np.array_split(rng.permutation(graph.list_edges()), config.folds):
        remaining, held_out = graph.copy_without(held_out_edges), Graph(graph.ids, held_out_edges)
        users = rng.permutation(np.flatnonzero(held_out.degrees))[: 10 * config.max_examples]
        scored = score_candidates(remaining, score_influence, users)
        for user, (candidates, scores) in zip(users.tolist(), scored, strict=True):
            budget_used = max(query_count / config.max_examples, edge_visits / config.max_edge_visits)
            if budget_used >= 1:
                return
            progress("Studying the graph", budget_used, 1)
            is_positive = np.isin(candidates, held_out.get_friends(user))
            edge_visits += len(candidates)
            if is_positive.any() and not is_positive.all():
                query_count += 1
                edge_visits += int(remaining.degrees[candidates].sum())
                # Copied, so that a retained query does not keep its whole block in memory.
                yield _Query(remaining, user, candidates.copy(), scores.round(12), is_positive)


def _compute_features(
    graph: Graph, friends: np.ndarray, candidates: np.ndarray, removed_friend: int = -1
) -> np.ndarray:
    """Return the features of one user's candidates, of shape (candidates, features).

    All come from the subgraph that the friends and the candidates induce, so the cost does not depend on
    the size of the graph. The edge from the user to `removed_friend` is treated as absent.
    """
    nodes, friend_count = np.concatenate([friends, candidates]), len(friends)
    adjacency = _extract_subgraph(graph, nodes)
    degrees = (graph.degrees[nodes] - (nodes == removed_friend)).astype(float)
    degree_roots = np.sqrt(degrees)
    is_friend = (np.arange(len(nodes)) < friend_count).astype(float)

    def propagate(*vectors: np.ndarray) -> np.ndarray:
        return (adjacency @ np.column_stack(vectors)).T

    mutual_counts, influence, local_degrees = propagate(is_friend, is_friend / degrees, np.ones(len(nodes)))
    similarity = (mutual_counts + is_friend) / np.sqrt(friend_count * degrees)
    friend_similarity = is_friend * similarity
    walks = propagate(
        friend_similarity / degrees,
        friend_similarity**3 / degrees,
        is_friend / np.maximum(degrees - mutual_counts, 1),
        is_friend / (1 + mutual_counts),
        (influence + is_friend / friend_count) / degrees,
        similarity**2 / degrees,
        similarity**4,
        similarity**8 / degree_roots,
        degrees,
    )
    (four_step_walk,) = propagate(walks[4] / degrees)
    columns = [influence, mutual_counts, degrees, local_degrees, *walks, four_step_walk]
    absolute = np.log(np.column_stack(columns)[friend_count:])
    # The influence, the mutual count and three of the walks, relative to the user's best candidate.
    relative = absolute[:, [0, 1, 5, 8, 10]]
    ridge_path = _compute_ridge_path(adjacency, is_friend, degree_roots)[friend_count:]
    log_friend_count = np.full(len(candidates), np.log(friend_count))
    return np.column_stack([absolute, relative - relative.max(axis=0), ridge_path, log_friend_count])


def _extract_subgraph(graph: Graph, nodes: np.ndarray) -> csr_array:
    """Return the adjacency matrix of the induced subgraph, in the order of `nodes`."""
    neighbours, indptr = graph.gather_friends(nodes)
    # Zeroed pages are allocated on first use, so this table costs only the entries that are accessed.
    positions = np.zeros(len(graph), np.int32)
    positions[nodes] = np.arange(1, len(nodes) + 1)
    columns = positions[neighbours]
    shape = (len(nodes), len(nodes))
    adjacency = csr_array(((columns > 0).astype(float), np.maximum(columns - 1, 0), indptr), shape)
    adjacency.eliminate_zeros()
    return adjacency


def _compute_ridge_path(adjacency: csr_array, target: np.ndarray, degree_roots: np.ndarray) -> np.ndarray:
    """Regress `target` on the normalised adjacency rows, by conjugate gradients.

    The result has the shape (nodes, iterations): each iteration's prediction, compressed by arcsinh.
    """
    prediction, predictions = np.zeros(len(target)), []
    direction = residual = (adjacency @ target) / degree_roots
    squared_norm = residual @ residual
    for _ in range(_RIDGE_ITERATIONS):
        change = adjacency @ (direction / degree_roots)
        step_size = squared_norm / (change @ change + _RIDGE_PENALTY * direction @ direction + 1e-12)
        prediction = prediction + step_size * change
        predictions.append(prediction)
        residual = residual - step_size * ((adjacency @ change) / degree_roots + _RIDGE_PENALTY * direction)
        squared_norm, previous_norm = residual @ residual, squared_norm
        direction = residual + squared_norm / (previous_norm + 1e-12) * direction
    return np.arcsinh(10 * np.column_stack(predictions))


class _Examples(NamedTuple):
    """Padded candidate lists, of shape (..., candidates). `features` has one more axis."""

    features: np.ndarray
    is_positive: np.ndarray
    negative_weights: np.ndarray
    """The number of negatives that each sampled negative represents. It is 0 for positives and padding."""


class _Weights(NamedTuple):
    """One hidden layer, and a linear skip connection from the inputs to the output."""

    hidden: np.ndarray
    bias: np.ndarray
    output: np.ndarray
    skip: np.ndarray

    def forward(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the logits (n,) and the hidden activations (n, units) of `inputs` (n, features)."""
        activations = np.maximum(inputs @ self.hidden + self.bias, 0)
        return activations @ self.output + inputs @ self.skip, activations


@dataclass(frozen=True)
class _Network:
    """Trained weights, with the standardisation of their inputs."""

    feature_means: np.ndarray
    feature_scales: np.ndarray
    weights: _Weights

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> _Network:
        means, scales, *weights = (np.array(arrays[key]) for key in _ARRAY_KEYS)
        return cls(means, scales, _Weights(*weights))

    def to_arrays(self) -> Arrays:
        return dict(zip(_ARRAY_KEYS, (self.feature_means, self.feature_scales, *self.weights), strict=True))

    def predict_probabilities(self, features: np.ndarray) -> np.ndarray:
        """Return the softmax over one user's candidates, from `features` (candidates, features)."""
        logits, _ = self.weights.forward((features - self.feature_means) / self.feature_scales)
        # Rounded, so that structurally equivalent candidates tie exactly.
        odds = np.exp((logits - logits.max()).round(7).clip(-600))
        return odds / odds.sum()


def _train_network(
    examples: _Examples, config: LearnedConfig, rng: np.random.Generator, progress: Progress
) -> _Network:
    """Maximise each positive's softmax probability against its negatives, by Adam (Kingma and Ba, 2015)."""
    unpadded = examples.features[examples.is_positive | (examples.negative_weights > 0)]
    means, scales = unpadded.mean(axis=0), unpadded.std(axis=0) + 1e-3
    examples = examples._replace(features=(examples.features - means) / scales)
    example_count, _, feature_count = examples.features.shape
    weights = _Weights(
        hidden=rng.normal(0, feature_count**-0.5, (feature_count, config.hidden_units)).astype(np.float32),
        bias=np.zeros(config.hidden_units, np.float32),
        output=np.zeros(config.hidden_units, np.float32),
        skip=np.zeros(feature_count, np.float32),
    )
    moments = [(np.zeros_like(weight), np.zeros_like(weight)) for weight in weights]
    step_count = min(config.max_steps, example_count)
    for step in range(1, step_count + 1):
        progress("Learning", step, step_count)
        rows = rng.integers(example_count, size=config.batch_size)
        gradients = _compute_gradients(weights, _Examples(*(array[rows] for array in examples)), config.focus)
        rate = config.learning_rate * (1 - step / step_count)
        for weight, gradient, (mean, square) in zip(weights, gradients, moments, strict=True):
            # beta1 is 0.9 and beta2 is 0.99. Only the second moment is bias-corrected.
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            direction = mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-8)
            weight -= rate * (direction + config.weight_decay * weight)
    return _Network(means, scales, weights)


def _compute_gradients(weights: _Weights, batch: _Examples, focus: float) -> _Weights:
    inputs = batch.features.reshape(-1, batch.features.shape[2])
    logits, activations = weights.forward(inputs)
    logits = logits.reshape(batch.is_positive.shape)
    odds = np.exp((logits - logits.max(axis=1, keepdims=True)).clip(-60))
    negative_odds = odds * batch.negative_weights
    negative_total = negative_odds.sum(axis=1, keepdims=True)
    coefficients = batch.is_positive / (odds + negative_total)
    coefficients *= (odds * coefficients) ** focus
    logit_gradients = negative_odds * coefficients.sum(axis=1, keepdims=True) - negative_total * coefficients
    logit_gradients = logit_gradients.ravel()
    unit_gradients = (activations > 0) * logit_gradients[:, None]
    return _Weights(
        hidden=inputs.T @ unit_gradients * weights.output,
        bias=unit_gradients.sum(axis=0) * weights.output,
        output=logit_gradients @ activations,
        skip=logit_gradients @ inputs,
    )
