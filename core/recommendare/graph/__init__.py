"""Friend recommendation on a graph in memory. This package does not access stores or files.

- `graph`: the adjacency structure, and the mapping of node ids to indices.
- `candidates`: generation and ranking of friends of friends.
- `scorers`: the classic scores and their explanations.
- `learned`: the trained scorer: its features, sampling and neural ranker.
- `registry`: the algorithms by name, including plug-ins.
- `trials`: the evaluation protocols and their metrics.
- `recommender`: `FriendRecommender`, the public interface.
- `layout`: node positions for drawing.
"""

lazy from recommendare.graph.candidates import rank_candidates, score_candidates
lazy from recommendare.graph.graph import (
    Graph,
    SortedNodeIndex,
    build_unknown_user_error,
    find_shortest_path,
    normalise_edges,
    search_labels,
)
lazy from recommendare.graph.layout import (
    compute_ego_layout,
    compute_path_layout,
    compute_stress_layout,
    select_friends_to_draw,
)
lazy from recommendare.graph.learned import LearnedConfig
lazy from recommendare.graph.recommender import FriendRecommender, check_optional_count
lazy from recommendare.graph.registry import (
    ALGORITHMS,
    create_learned_entry,
    get_algorithm,
    load_algorithms,
    resolve_algorithm_name,
)
lazy from recommendare.graph.scorers import Explainer, ScoreTerms
lazy from recommendare.graph.trials import Trials, compute_rank_metrics, find_discards, sample_trials
