import numpy as np

from recommendare.models.reasons import build_contribution_reasons
from tests.support.planted import generate_planted_data


def test_reason_text_depends_on_rating_and_sign_of_contribution():
    data = generate_planted_data(5, 8).data
    for movie, rating in {7: 0, 1: 9, 2: 2}.items():
        data.rating_edits.set_rating(0, movie, rating)
    data.invalidate()
    viewer = data.get_viewer(0)
    contributions = np.zeros((len(viewer.films), 2))
    contributions[viewer.films.searchsorted([1, 2, 7]), 0] = 0.5, 0.3, -0.4
    reasons, reasons_of_zero_column = build_contribution_reasons(data, viewer, contributions)
    assert list(map(str, reasons)) == [
        "you gave Film 1 9",
        "unlike Film 2, which you gave 2",
        "you gave Film 7 0, which lowers it",
    ]
    assert reasons_of_zero_column == []
