"""Strings that some layer could interpret as markup, a query or a formula, and a library built from them."""

import csv
import random
import re

CONTROL_CHARACTER = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

# Each input, and its expected value after a round trip.
SPECIAL_TEXTS = {
    "[REC] [b]bold[/b] \\": "[REC] [b]bold[/b] \\",
    "[@click=app.quit]x :smile: {0} %s": "[@click=app.quit]x :smile: {0} %s",
    "\x1b[31mred\x1b[0m \x1b]0;title\x07\x9b2Jbell\x07": "red 2Jbell",
    "$set.a.b $where": "$set.a.b $where",
    'it\'s "so"; DROP TABLE records;--': 'it\'s "so"; DROP TABLE records;--',
    "=1+1": "=1+1",
    "@SUM(A1)": "@SUM(A1)",
    "../../up/C:\\con": "../../up/C:\\con",
    "千と千尋 👩‍🎨 ｗｉｄｅ": "千と千尋 👩‍🎨 ｗｉｄｅ",
    "\u202eשלום مرحبا": "שלום مرحبا",
    "two\r\nlines\tand Zoe\u0308": "two lines and Zoë",
    "long" * 450: "long" * 450,
}
UNENCODABLE_TEXTS = {"nul\x00 half\ud83d\udc80": "nul half"}
INVALID_MARKUP = "[/]"
"""Raises if it is parsed as markup, which reveals any code that does not escape it."""


def insert_markup(text):
    return f"{text[:3]}{INVALID_MARKUP}{text[3:]}" if text[0] in "=@$." else f"{INVALID_MARKUP}{text}"


LABELS = [insert_markup(text) for text in SPECIAL_TEXTS]
LIBRARY_NAME = "../[/]$a.b\x1b[5m '千\""
GRAPH_NAME = "../[/]$g.h\x1b[5m 'ש\""


def write_tables(directory):
    """Write ratings with their item, user and friendship tables, and a history with lists."""
    rng, label_count = random.Random(0), len(LABELS)
    user_ids = [f"{label[:40]}p" for label in LABELS]
    movie_ids = [f"{label[:40]}f{number}" for number in range(3) for label in LABELS]
    titles = [f"{label} {number}" for number in range(3) for label in LABELS]
    edges = [
        (user_ids[index], user_ids[(index + step) % label_count])
        for index in range(label_count)
        for step in (1, 3)
    ]
    tables = {
        "ratings": [("user", "item", "rating", "time", LABELS[2])]
        + [
            (user_id, movie_id, rng.randint(1, 5), 10**9 + rng.randrange(10**8), "x")
            for user_id in user_ids
            for movie_id in rng.sample(movie_ids, 22)
        ],
        "items": [("item", "title", "year", "genres")]
        + [
            (movie_id, title, 1960 + index, "|".join(rng.sample(LABELS, 2)))
            for index, (movie_id, title) in enumerate(zip(movie_ids, titles, strict=True))
        ],
        "people": [("user", "name", "age", "gender", "occupation", "zip")]
        + [(id, LABELS[index], 20 + index, *rng.sample(LABELS, 3)) for index, id in enumerate(user_ids)],
        "friends": [("user", "friend"), *edges],
        "history": [("Title", "Year", "Rating", "Out of", "Mark", "List", "Movie id", "Data set")]
        + [
            (title, 1960 + index, 4, 5, "", LABELS[index], "", "")
            for index, title in enumerate(titles[:label_count])
        ]
        + [
            (f"{label} lost", 2020, label[:9] if index < 2 else 3, 5, "", "", "", "")
            for index, label in enumerate(LABELS)
        ],
    }
    directory.mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        with (directory / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
    return directory


def load_special_text_library(r, directory):
    """Return the id of a registered user who has imported the history."""
    write_tables(directory)
    r.load(directory / "ratings.csv", LIBRARY_NAME)
    r.load_graph(directory / "friends.csv", GRAPH_NAME)
    text = insert_markup(*UNENCODABLE_TEXTS)
    user_id = r.register_user(
        {"name": text, "occupation": LABELS[2], "zip_code": LABELS[5], "likes": [LABELS[0]]}
    )
    r.user_rate_movie(user_id, r.add_movie({"title": text, "year": 2001, "genres": [LABELS[3]]}), 5)
    r.import_history(user_id, directory / "history.csv")
    r.set_friendship(user_id, r.find_user(insert_markup("=1+1")).id, True, "library")
    return user_id
