"""The taste profiles that generated users mix. Their skews by age and gender are invented."""

from typing import NamedTuple


class TasteProfile(NamedTuple):
    """A latent taste.

    Attributes:
        prevalence: Its relative frequency.
        peak_age: The age at which it is most frequent.
        female_fraction: The fraction of its holders who are women.
        label_weights: The affinity that each genre (capitalised) or tag adds to a movie.
    """

    prevalence: float
    peak_age: int
    female_fraction: float
    label_weights: dict[str, float]


TASTE_PROFILES = (
    TasteProfile(7, 30, 0.6, {"pixar": 0.5, "disney": 0.4, "family": 0.4, "Animation": 0.3, "ghibli": 0.2}),
    TasteProfile(6, 25, 0.5, {"ghibli": 0.5, "anime": 0.5, "pixar": 0.4, "Animation": 0.3}),
    TasteProfile(8, 28, 0.45, {"scary": 0.7, "Horror": 0.4}),
    TasteProfile(7, 60, 0.5, {"old hollywood": 0.9, "silent": 0.3, "noir": 0.2, "screwball": 0.2}),
    TasteProfile(3, 50, 0.4, {"noir": 0.7, "hitchcock": 0.7, "old hollywood": 0.3, "new hollywood": 0.4}),
    TasteProfile(4, 45, 0.7, {"song and dance": 0.7, "Musical": 0.4, "period drama": 0.3}),
    TasteProfile(3, 58, 0.3, {"frontier": 0.7, "Western": 0.4, "epic": 0.3}),
    TasteProfile(3, 50, 0.3, {"battlefield": 0.7, "War": 0.3, "epic": 0.3}),
    TasteProfile(3, 44, 0.5, {"real life": 1.1, "award drama": 0.2}),
    TasteProfile(5, 40, 0.5, {"arthouse": 0.5, "subtitled": 0.6, "silent": 0.5, "kubrick": 0.3}),
    TasteProfile(6, 34, 0.7, {"romantic comedy": 0.8, "love story": 0.4, "Romance": 0.2, "teen": 0.2}),
    TasteProfile(3, 38, 0.7, {"love story": 0.7, "period drama": 0.5, "Romance": 0.2}),
    TasteProfile(7, 25, 0.4, {"superhero": 0.6, "marvel": 0.2, "blockbuster": 0.4}),
    TasteProfile(6, 30, 0.5, {"high fantasy": 0.7, "star wars": 0.6, "blockbuster": 0.3, "Fantasy": 0.1}),
    TasteProfile(4, 46, 0.45, {"eighties favourite": 0.9, "star wars": 0.4, "Adventure": 0.1}),
    TasteProfile(6, 36, 0.3, {"explosive": 0.7, "Action": 0.3, "spies": 0.1, "martial arts": 0.2}),
    TasteProfile(6, 33, 0.4, {"speculative": 0.7, "Sci-Fi": 0.2, "dystopia": 0.2, "mind-bending": 0.2}),
    TasteProfile(6, 32, 0.45, {"dark thriller": 0.8, "twist ending": 0.2, "korean": 0.5, "Thriller": 0.1}),
    TasteProfile(5, 42, 0.35, {"gangsters": 0.7, "new hollywood": 0.5, "tarantino": 0.3, "Crime": 0.2}),
    TasteProfile(6, 48, 0.55, {"award drama": 0.8, "Drama": 0.2, "feel-good": 0.2}),
    TasteProfile(5, 30, 0.55, {"indie": 0.8, "quirky": 0.3, "coen brothers": 0.4, "subtitled": 0.2}),
    TasteProfile(5, 29, 0.4, {"silly": 0.8, "Comedy": 0.2, "cult": 0.2}),
)
