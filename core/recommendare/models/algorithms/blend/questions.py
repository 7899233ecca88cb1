"""Which film to ask a newcomer about: one they have likely seen, and whose answer tells the most."""

from collections.abc import Callable

import numpy as np

from recommendare.data import UserAttributes, Viewer
from recommendare.models.algorithms.blend.watch import Watch
from recommendare.models.algorithms.blend.weights import CROWD

# Of a film's audience, and of the share of it that liked it: a like tells more of a taste than a dud does.
_CROWD = np.array([1, 0.2, 0], np.float32)
_PERSONAL, _INFORMATION, _UNSEEN, _REPEAT = 0.5, 0.2, 1.0, 0.8
_MOST_COMPARED, _LEADERS = 200, 1000


def question_scores(
    watch: Watch,
    traits: UserAttributes,
    viewer: Viewer,
    unseen: np.ndarray,
    information: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    # Having seen a film is evidence of what else was seen, whatever the verdict on it.
    values = np.full(len(viewer.films), watch.scale.like_threshold)
    reading = watch.read_one(viewer.films, values, traits, viewer.user_index)._replace(focused=[])
    personal = watch.logits(reading)[0] - watch.crowd @ reading.weights[0, CROWD]
    scores = watch.crowd @ _CROWD + _PERSONAL * personal
    scores -= _UNSEEN / np.sqrt(len(unseen) + 1) * (watch.themes @ watch.themes[unseen].sum(axis=0))
    if len(asked := np.concatenate([viewer.films, unseen]).astype(np.intp)):
        scores -= _REPEAT * (watch.themes @ watch.themes[asked[-_MOST_COMPARED:]].T).max(axis=1).clip(0) ** 2
    # What a rating would tell is costly to work out, and only reorders the leaders.
    leaders = np.argpartition(scores, max(len(scores) - _LEADERS, 0))[-_LEADERS:]
    told = np.log(information(leaders) + 1e-6)
    scores[leaders] += _INFORMATION * (told - told.min())
    return scores
