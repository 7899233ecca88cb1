"""A reference implementation of the classic methods, in plain loops. It shares no code with the product."""

from dataclasses import dataclass
from math import sqrt


@dataclass
class Oracle:
    """The state of a library, and the results that the definitions give for it.

    Attributes:
        users: Profiles by user id.
        movies: Genres by movie id.
        ratings: {movie: rating} by user id.
        age_range: The loaded data set's extreme ages, or None if it has no demographics.
        rating_range: Its extreme ratings.
        top: The maximum of the scale.
    """

    users: dict
    movies: dict
    ratings: dict
    age_range: tuple | None
    rating_range: tuple
    top: float = 5

    def build_vector(self, user):
        if self.age_range is None:
            return self.ratings[user]
        profile, (youngest, oldest) = self.users[user], self.age_range
        vector = {(field, profile[field]): 1 for field in ("gender", "occupation") if profile.get(field)}
        if profile.get("age") is not None:
            vector["age"] = min(1, max(0, (profile["age"] - youngest) / (oldest - youngest)))
        top_rated = [movie for movie, rating in self.ratings[user].items() if rating == self.top]
        likes = {*profile.get("likes", ()), *(genre for movie in top_rated for genre in self.movies[movie])}
        return vector | {("likes", genre): 1 for genre in likes - {"unknown"}}

    def compute_similarity(self, user, other):
        first, second = self.build_vector(user), self.build_vector(other)
        norms = sqrt(sum(x * x for x in first.values())) * sqrt(sum(x * x for x in second.values()))
        return sum(x * second.get(key, 0) for key, x in first.items()) / norms if norms else 0

    def find_nearest_users(self, user):
        others = [other for other in self.users if other != user]
        return sorted(others, key=lambda other: (-round(self.compute_similarity(user, other), 11), other))

    def list_raters(self, movie):
        return [user for user in self.users if movie in self.ratings[user]]

    def compute_deviation(self, movie, other):
        rows = self.ratings.values()
        differences = [row[movie] - row[other] for row in rows if movie in row and other in row]
        return (sum(differences) / len(differences) if differences else None), len(differences)

    def predict_cosine(self, user, movie, k):
        raters = [other for other in self.find_nearest_users(user) if movie in self.ratings[other]][:k]
        weight = sum(self.compute_similarity(user, other) for other in raters)
        total = sum(self.compute_similarity(user, other) * self.ratings[other][movie] for other in raters)
        return total / weight if weight else None

    def predict_slope_one(self, user, movie, k=None):
        total = weight = 0
        for other, rating in self.ratings[user].items():
            deviation, count = self.compute_deviation(movie, other)
            if other != movie and count:
                total += (deviation + rating) * count
                weight += count
        return total / weight if weight else None

    def predict_hybrid(self, user, movie, k):
        predictions = self.predict_cosine(user, movie, k), self.predict_slope_one(user, movie)
        defined = [prediction for prediction in predictions if prediction is not None]
        return sum(defined) / len(defined) if defined else None

    def predict_baseline(self, user, movie, k=None):
        all_ratings = [rating for row in self.ratings.values() for rating in row.values()]
        mean = sum(all_ratings) / max(len(all_ratings), 1)

        def compute_bias(movie):
            raters = self.list_raters(movie)
            return sum(self.ratings[other][movie] - mean for other in raters) / (len(raters) + 5)

        residuals = [rating - mean - compute_bias(rated) for rated, rating in self.ratings[user].items()]
        return mean + compute_bias(movie) + sum(residuals) / (len(residuals) + 5)

    def compute_score(self, algorithm, user, movie, k):
        """Return the unclipped prediction, or that of the fallback."""
        prediction = getattr(self, f"predict_{algorithm.replace('-', '_')}")(user, movie, k)
        if prediction is None and algorithm == "slope-one" and (ratings := self.ratings[user]):
            return sum(ratings.values()) / len(ratings)
        return self.predict_baseline(user, movie) if prediction is None else prediction

    def predict_rating(self, algorithm, user, movie, k):
        lowest, highest = self.rating_range
        return min(highest, max(lowest, self.compute_score(algorithm, user, movie, k)))

    def recommend_fast(self, user, count, k):
        """More distant users add to what the nearer ones gave, and replace none of it."""
        nearest, chosen = self.find_nearest_users(user), []
        for group in [nearest[:k], *([other] for other in nearest[k:])]:
            for other in group * count:
                available = [movie for movie in self._list_liked(other, user) if movie not in chosen]
                if available and len(chosen) < count:
                    chosen.append(available[0])
        chosen += self._list_remaining(user, chosen)[: count - len(chosen)]
        return self._sort_by_hybrid(user, chosen, k)

    def recommend_best(self, user, count, k):
        candidates = set()
        for rank, other in enumerate(self.find_nearest_users(user)):
            if rank < k or len(candidates) < count:
                candidates |= set(self.ratings[other]) - set(self.ratings[user])
        if len(candidates) < count:
            candidates.update(self._list_remaining(user, candidates))
        return self._sort_by_hybrid(user, candidates, k)[:count]

    def _list_unrated(self, user):
        return [movie for movie in self.movies if movie not in self.ratings[user]]

    def _list_liked(self, other, user):
        row = self.ratings[other]
        liked = [movie for movie in self._list_unrated(user) if row.get(movie, 0) >= 0.8 * self.top]
        return sorted(liked, key=lambda movie: (-row[movie], -len(self.list_raters(movie)), movie))

    def _list_remaining(self, user, chosen):
        remaining = [movie for movie in self._list_unrated(user) if movie not in chosen]
        return sorted(remaining, key=lambda movie: (-len(self.list_raters(movie)), movie))

    def _sort_by_hybrid(self, user, movies, k):
        def get_key(movie):
            return (
                -round(self.compute_score("hybrid", user, movie, k), 9),
                -len(self.list_raters(movie)),
                movie,
            )

        return sorted(movies, key=get_key)
