import pytest

from recommendare.data import parse_title


@pytest.mark.parametrize(
    ("raw_title", "expected"),
    [
        ("Matrix, The (1999) ", ("The Matrix", 1999, ())),
        ("Postman, The (Postino, Il) (1994)", ("The Postman", 1994, ("Il Postino",))),
        ("Avventura, L' (1960)", ("L'Avventura", 1960, ())),
        ("Seven (a.k.a. Se7en) (1995)", ("Seven", 1995, ("Se7en",))),
        ("Boat, The (Boot, Das) (U-96) (1981)", ("The Boat", 1981, ("Das Boot", "U-96"))),
        ("(500) Days of Summer (2009)", ("(500) Days of Summer", 2009, ())),
        ("(Untitled) (2009)", ("(Untitled)", 2009, ())),
        ("Land Before Time III (1995) (V)", ("Land Before Time III", 1995, ())),
        ("Die, Mommie, Die (2003)", ("Die, Mommie, Die", 2003, ())),
        ("Crow, The: Wicked Prayer (2005)", ("The Crow: Wicked Prayer", 2005, ())),
        ("Fawlty Towers (1975-1979)", ("Fawlty Towers", 1975, ())),
        ("I, Robot (2004)", ("I, Robot", 2004, ())),
        ("1917", ("1917", None, ())),
    ],
)
def test_parse_title_extracts_year_and_other_titles(raw_title, expected):
    assert parse_title(raw_title) == expected
