"""The column names, media types, statuses and rating notations that sites and spreadsheets use."""

import re
from functools import lru_cache
from typing import NamedTuple

from recommendare.io.columns import normalize_name, split_names
from recommendare.results.histories import DISMISSED, SEEN, WATCHLIST

STARTED = "started"

OWN_RATING_NAMES = (
    "Your rating|You rated|My rating|Personal rating|Own rating|My score|Your score|My stars|Your stars"
    "|My grade|My vote|Ihre Bewertung|Deine Bewertung|Meine Bewertung|Votre note|Ma note|La tua valutazione"
    "|Tu calificación|Tu puntuación|Mi nota|Sua avaliação|Minha nota|Moja ocena"
)
# Each field's names, in order of preference. No name of an average rating is among them.
COMMON_COLUMNS = {
    "title": "Title|Name|Movie title|Film title|Movie name|Film name|Movie|Film"
    "|Titel|Titre|Titolo|Título|Tytuł|Película|Filme",
    "original": "Original title|Other titles|Originaltitel|Titre original|Titolo originale|Título original",
    "year": "Year|Release year|Year released|Year of release|Movie year|Film year|Jahr|Année|Anno|Año|Ano"
    "|Jaar|Rok|Released|Release date|Date released|Date of release|Released on|Released at|Release|Premiere"
    "|Premiere date|Premiered|Erscheinungsjahr|Erscheinungsdatum|Kinostart|Date de sortie|Data di uscita"
    "|Fecha de estreno|Estreno|Data de lançamento|Data premiery",
    "rating": f"{OWN_RATING_NAMES}|User rating|Rating|Stars|Score|Grade|Vote|Bewertung|Valutazione|Voto"
    "|Calificación|Puntuación|Nota|Ocena",
    "date": "Date rated|Rated at|Rated on|Rating date|Date|Timestamp|Created|Datum|Fecha|Data",
    "watched": "Watched date|Date watched|Watched at|Watched on|Watch date|Last watched|Date seen|Seen on",
    "kind": "Title type|Type|Media type|Content type|Item type|Kind|Typ|Titeltyp|Tipo",
    "imdb": "Const|IMDb id|tconst|IMDb",
    "tmdb": "TMDB id|TMDB",
    "position": "Position",
    "out_of": "Out of",
}

# IMDb names the media types in the user's language. An unknown word counts as a movie.
_NON_MOVIE_STEM = re.compile(
    r"(?i)s[eé]ri(?!ous)|[eé]pis[oó]d|\bshows?\b|season\b|folge|aflevering|avsnitt|afsnit|jakso|sarja|odcinek"
    r"|epiz[oó]d|sorozat|dizi|bölüm|сери|серіал|эпизод|シリーズ|エピソード|剧集|시리즈|에피소드|सीरीज़|एपिसोड"
    r"|podcast|game|gioco|\bjeu|videospiel|juego|jogo|music ?video|musikvideo|v[ií]deo musical|\bclip"
)
_NON_MOVIE_WORD = re.compile(
    r"(?:television|anime|(?:web|mini|limited|docu)?(?:serie|show|season|episode)|ova|ona|manga|comic|comicbook"
    r"|(?:e|audio)?book|(?:light|graphic)?novel|paperback|hardcover|buch|livre|libro|(?:video|board)?game"
    r"|album|song|music|podcast|person|article)s?|tv(?!.*(?:movie|film|pelicula|short|special)).*"
)
_MOVIE_WORD = re.compile(r"(?:feature|tv)?(?:movie|film|filme|pelicula)s?|feature")
_GENRE_WORD = re.compile(r"(?:anime|manga|music|comic|comicbook)s?")

_PLANNED_PHRASE = re.compile(r"not(?:yet)?(?:watched|seen)(?:yet)?|.{0,10}to(?:watch|see)|upcoming|never")
_STATUS_WORDS = {
    SEEN: "completed|complete|watched|seen|finished|done|viewed|rewatched|rewatching|repeating"
    "|gesehen|vu|visto",
    WATCHLIST: "planning|planned|plan|ptw|todo|want|watchlist|wishlist|watchlater|backlog|queue|queued"
    "|unwatched|unseen|notstarted|notyet|avoir|merkliste|pendiente|davedere",
    STARTED: "watching|currentlywatching|inprogress|started|paused|hold|onhold",
    DISMISSED: "dropped|abandoned|notinteresting|notinterested|dnf",
}
_STATUS_BY_WORD = {word: status for status, words in _STATUS_WORDS.items() for word in split_names(words)}
_TRUE_WORDS = {"yes", "y", "true", "1", "x", "✓", "✔", "✅", "ja", "oui", "si", "sí", "wahr"}
_FALSE_WORDS = {"no", "n", "false", "0", "✗", "❌", "nein", "non", "falsch", "not yet"}
_BLANK_WORDS = {"", "-", "–", "—", "n/a", "na", "nan", "null", "none"}

_NUMBER = r"\d{1,4}(?:[.,]\d+)?(?:E[-+]0\d)?|[.,]\d+"
_NUMERIC_RATING = re.compile(
    rf"(?i)({_NUMBER}) ?(½| 1/2)? ?(?:(%)|(?:/|out of|of) ?({_NUMBER}))?(?: ?(?:stars?|★))?"
)
_STAR_RATING = re.compile(r"([★⭐*]{0,5})(½?)☆*")
_EMOJI_SELECTOR = "\ufe0f"


class Rating(NamedTuple):
    """A parsed rating. `out_of` is None unless the text states its scale."""

    value: float
    out_of: float | None


def parse_rating(text: str) -> Rating | None:
    """Parse notations such as `4`, `4,5`, `8/10`, `80%` and `★★★½`."""
    if match := _NUMERIC_RATING.fullmatch(text):
        value, half, percent, denominator = match.groups()
        out_of = 100 if percent else _parse_decimal(denominator) if denominator else None
        return None if out_of == 0 else Rating(_parse_decimal(value) + (0.5 if half else 0), out_of)
    match = _STAR_RATING.fullmatch(text.replace(_EMOJI_SELECTOR, "").replace(" ", ""))
    return Rating(len(match[1]) + 0.5 * len(match[2]), 5) if match and match[0] else None


def _parse_decimal(text: str) -> float:
    return float(text.replace(",", "."))


def is_blank(text: str) -> bool:
    return text.lower() in _BLANK_WORDS


def parse_boolean(text: str) -> bool | None:
    word = text.casefold().replace(_EMOJI_SELECTOR, "")
    return True if word in _TRUE_WORDS else False if word in _FALSE_WORDS else None


@lru_cache(1024)
def parse_status(text: str) -> str | None:
    """Return a mark, `STARTED`, or None for an unknown word."""
    key = normalize_name(text)
    return WATCHLIST if _PLANNED_PHRASE.fullmatch(key) else _STATUS_BY_WORD.get(key)


def is_movie(media_type: str) -> bool:
    return bool(_MOVIE_WORD.fullmatch(normalize_name(media_type)))


@lru_cache(1024)
def is_non_movie(media_type: str, *, whole_word: bool = False) -> bool:
    """Use `whole_word` for a column that may hold genres, in which `Video game adaptation` is a movie."""
    if _NON_MOVIE_WORD.fullmatch(normalize_name(media_type)):
        return True
    return not whole_word and bool(_NON_MOVIE_STEM.search(media_type))


def is_also_genre(media_type: str) -> bool:
    return bool(_GENRE_WORD.fullmatch(normalize_name(media_type)))
