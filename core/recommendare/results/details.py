"""Movie details from TMDB. They are only displayed, and feed no model."""

from dataclasses import dataclass

from recommendare.errors import RecommendareError

TMDB_NOTICE = (
    "This product uses TMDB and the TMDB APIs but is not endorsed, certified, or otherwise approved by TMDB."
)
JUSTWATCH_NOTICE = "Where to watch comes from JustWatch."


class TmdbError(RecommendareError):
    """A request to TMDB failed."""

    title = "No details from TMDB"


class TmdbKeyError(TmdbError):
    """TMDB rejected the API key, so requests for other movies would fail too."""


@dataclass(frozen=True, slots=True)
class MovieDetails:
    """A movie as TMDB describes it.

    Attributes:
        tmdb_id, imdb_id: Its ids on those sites.
        title, year, overview: TMDB's title, release year and plot summary.
        runtime: In minutes.
        directors, cast: Names; the cast is limited to the leading roles.
        region: The country code that the offers apply to.
        stream, rent, buy: The names of the services that offer it.
    """

    tmdb_id: int
    imdb_id: int | None
    title: str
    year: int | None
    overview: str
    runtime: int | None
    directors: tuple[str, ...]
    cast: tuple[str, ...]
    region: str
    stream: tuple[str, ...]
    rent: tuple[str, ...]
    buy: tuple[str, ...]

    @property
    def formatted_runtime(self) -> str:
        """Such as `2 h 16 min`; empty if unknown."""
        hours, minutes = divmod(self.runtime or 0, 60)
        return " ".join(f"{number} {unit}" for number, unit in ((hours, "h"), (minutes, "min")) if number)

    @property
    def offers(self) -> dict[str, tuple[str, ...]]:
        """The non-empty lists of services, by a heading such as `Rent in US`."""
        offers = {"Stream": self.stream, "Rent": self.rent, "Buy": self.buy}
        return {f"{kind} in {self.region}": services for kind, services in offers.items() if services}

    @property
    def attribution(self) -> str:
        """The notice that TMDB's terms require beside these details."""
        return f"{JUSTWATCH_NOTICE} {TMDB_NOTICE}" if self.offers else TMDB_NOTICE


@dataclass(frozen=True, slots=True)
class TmdbMatch:
    """A result of a TMDB search.

    Attributes:
        tmdb_id, title, year, overview: As in `MovieDetails`.
        original_title: The title in the original language.
        votes: The number of ratings on TMDB.
    """

    tmdb_id: int
    title: str
    original_title: str
    year: int | None
    overview: str
    votes: int


@dataclass(frozen=True, slots=True)
class FetchSummary:
    """The number of movies with each outcome of `fetch_details`.

    Attributes:
        fetched: Downloaded by this call.
        cached: Already in the cache.
        not_found: Unknown to TMDB.
        failed: To be retried by the next call.
    """

    fetched: int = 0
    cached: int = 0
    not_found: int = 0
    failed: int = 0

    @property
    def label(self) -> str:
        """The counts in one line."""
        failed = f", {self.failed:,} failed and are left for next time" if self.failed else ""
        return (
            f"TMDB details: {self.fetched:,} fetched, {self.cached:,} here already, "
            f"{self.not_found:,} not found{failed}"
        )
