"""A store that holds every kind of data, and a dump of its content through the public API."""

from pathlib import Path

from recommendare.cli.output import to_json_value
from tests.support.libraries import generate_ratings, load_rows

SPECIAL_NAME = "a/b.$c [b]名"
HISTORY_CSV = """Title,Year,Rating
Toy Story,1995,4.5
The Matrix,1999,2
A Film That Is Not There,1971,5
"""


def populate_store(r):
    load_rows(r, *generate_ratings(0, 4, 700, density=0.02), name=SPECIAL_NAME)
    # A batch of this size is stored in a blob.
    r.rate_movies(1, {movie_id: movie_id % 5 + 0.5 for movie_id in range(1, 601)})
    r.load("classroom", prepare=False)
    sam = r.register_user({"name": "Sam", "age": 30, "likes": ["Sci-Fi"]})
    arrival = r.add_movie({"title": "Arrival", "year": 2016, "genres": ["Sci-Fi"]})
    r.rate_movies(sam, {arrival: 4.2, 3: 5, 7: 2})
    r.mark_movie(sam, 2, "watchlist")
    r.remove_rating(1, 1)
    r.update_user(2, {"age": None, "occupation": "vet"})
    r.delete_user(r.register_user({"name": "Gone"}))
    r.user_rate_movie(sam, 4, 1)
    r.undo()
    Path("history.csv").write_text(HISTORY_CSV)
    kim = r.import_history({"name": "Kim"}, "history.csv").user
    Path("ranked.csv").write_text("Position,Title\n2,Toy Story\n1,The Matrix\n3,Arrival\n")
    r.import_history(kim, "ranked.csv", {2: None})
    r.set_friendship(sam, kim)
    Path("ring.txt").write_text("a b\nb c\nc d\nd a\n")
    r.load_graph("ring.txt")
    r.set_friendship("a", "c", graph="ring")
    r.set_friendship("a", "b", False, graph="ring")
    r.evaluate(["baseline"], workers=1)


def dump_store(r):
    """Return the content as in `formats/N/expected.json`. It omits model results, which may change."""
    current_name = r.info().name
    libraries = {info.name: _dump_library(r, info.name) for info in r.libraries()}
    r.use(current_name)
    return {
        "current": current_name,
        "libraries": libraries,
        "ring": _dump_edges(r, "ring"),
        "runs": [[run.id, run.created, *run.plan.algorithms] for run in r.runs()],
    }


def _dump_library(r, name):
    info = r.use(name)
    users = sorted((row.person for row in r.search_users("", 99)), key=lambda user: user.id)
    rated_ids = sorted({movie_id for user in users for movie_id in r.ratings(user.id)})
    return {
        "counts": [info.people, info.films, info.ratings],
        "films": [
            f"{movie.id} {movie.label} {'|'.join(movie.genres)}" for movie in map(r.movie, rated_ids[-9:])
        ],
        "people": {str(user.id): _dump_user(r, user) for user in users},
        "friendships": _dump_edges(r, "library"),
        "history": [edit.label for edit in r.history(99)],
    }


def _dump_user(r, user):
    return {
        "profile": to_json_value([user.name, user.age, user.gender, user.occupation, user.likes]),
        "ratings": " ".join(f"{id}:{rating:g}" for id, rating in sorted(r.ratings(user.id).items())),
        "marks": {str(movie_id): mark for movie_id, mark in r.marks(user.id).items()},
        "kept": [row.title for row in r.kept_rows(user.id)],
    }


def _dump_edges(r, graph_name):
    graph = r.friend_graph(graph_name)
    return sorted(
        f"{graph.ids[low]} {graph.ids[high]}"
        for high in range(len(graph))
        for low in range(high)
        if graph.are_friends(high, low)
    )
