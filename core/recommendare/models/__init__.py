"""Movie recommenders. They work on arrays in memory, and know nothing of stores or files.

| module | contents |
|---|---|
| `base` | `Model`, `FittedModel`, and typed configs and parameters |
| `algorithms` | one module for each algorithm |
| `registry` | the algorithms by name, and their construction from settings (`ModelPool`) |
| `training` | loading, fitting and background refitting of parameters |
| `ranking` | eligibility, scores and order, for one user (`Pipeline`) and for many |
| `reranking` | hidden gems and variety |
| `recommendations` | the results of requests: lists, explanations and a user's statistics |
| `linalg`, `reasons` | numerical routines and text that the algorithms share |
"""

lazy from recommendare.models.algorithms.cosine import (
    compute_similarities,
    find_nearest_users,
    infer_liked_genres,
)
lazy from recommendare.models.algorithms.ease import Ease, EaseConfig
lazy from recommendare.models.algorithms.factors import Factors, FactorsConfig
lazy from recommendare.models.algorithms.item_knn import ItemKnnConfig
lazy from recommendare.models.algorithms.slope_one import compute_deviation_sums
lazy from recommendare.models.base import FittedModel, Model, TrainingData
lazy from recommendare.models.ranking import (
    Pipeline,
    compute_eligible_mask,
    compute_filter_mask,
    create_movie_mask,
    get_marked_movies,
    rank_for_users,
)
lazy from recommendare.models.recommendations import (
    explain_prediction,
    find_similar_movies,
    recommend_for_group,
    recommend_movies,
    select_questions,
    summarize_taste,
)
lazy from recommendare.models.registry import (
    BUILTIN_MODELS,
    DEFAULT_MODEL,
    ENTRY_POINT_GROUP,
    ModelPool,
    get_model_type,
    get_model_types,
    validate_settings,
)
lazy from recommendare.models.training import Checkpoint, ProgressFactory, TrainingManager, TrainingPolicy
