"""Parsing, normalizing and comparing movie titles."""

import re
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher

lazy from rapidfuzz.distance import DamerauLevenshtein, Indel

from recommendare.text import split_words

# Parsing: the conventions of MovieLens.
_MOVIELENS_ARTICLES = (
    "The|A|An|Le|La|Les|L'|Un|Une|El|Los|Las|Una|Uno|Un'|Il|Lo|I|Gli|Der|Die|Das|Ein|Eine"
    "|De|Het|Een|Den|Det|En|Ett|O|Os|As|Um|Uma|Az"
)
_INVERTED_TITLE = re.compile(rf"(.+?), ?({_MOVIELENS_ARTICLES}|the|la|le|les|el|il|l')")
_INVERTED_WITH_SUBTITLE = re.compile(r"([^:]+), (The|A|An|Le|La|Les|L'|El|Il|Der|Das)((?::| -) .+)")
_YEAR_SUFFIX = re.compile(r"\( ?((?:18|19|20)\d\d)(?: ?[-–] ?(?:\d{4})?)? ?\)\)?$")
_MEDIUM_SUFFIX = re.compile(r" ?\((?:V|TV)\)$")
_AKA_PREFIX = re.compile(r"^(?:a\.k\.a\.?|aka\b\.?) ?", re.IGNORECASE)

# Normalization.
ARTICLES = {"the", "a", "an", "le", "la", "les", "l", "el", "los", "las", "il", "der", "die", "das"}
_ARTICLE_SUFFIX = re.compile(rf",\s*({'|'.join(ARTICLES)})\s*$", re.IGNORECASE)
_ROMAN_NUMERALS = {"ii": "2", "iii": "3", "iv": "4", "vi": "6", "vii": "7", "viii": "8", "ix": "9"}
_NUMBER_NAMES = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety"
)
_NUMBER_WORDS = dict(zip(_NUMBER_NAMES.split(), map(str, [*range(20), *range(20, 100, 10)]), strict=True))
# Sites add, drop and abbreviate these freely: Vol. 2, Part II, Chapter Two, 2.
_STOP_WORDS = {"the", "and", "part", "pt", "vol", "volume", "chapter", "episode"}
_ABBREVIATIONS = {
    "versus": "vs",
    "v": "vs",
    "doctor": "dr",
    "mister": "mr",
    "saint": "st",
    "brothers": "bros",
}
_3D_SUFFIX = re.compile(r"(?i)(?<=\S):? (?:in )?\(?3[- ]?D\)?$")
_SUBTITLE_SEPARATOR = re.compile(r": | [-–—] |[,;:]? or[,:]? |\.\.\.|…|[!?] | \(")
_POSSESSIVE_PREFIX = re.compile(r"(?:\S+ ){0,2}\S+(?:['’]s|s['’]) (.+)")
_MAX_SEPARATORS = 6

# Comparison. The substitutions fold British and American spellings, transliterations and double letters.
_SPELLING_SUBSTITUTIONS = (
    ("our", "or"),
    ("re$", "er"),
    ("z", "s"),
    ("[yj]", "i"),
    ("c", "k"),
    ("([aou])e", r"\1"),
    (r"(.)\1", r"\1"),
)
_MIN_RESPELLING_LENGTH, _MIN_TYPO_LENGTH, _MIN_SHARED_LENGTH = 10, 6, 12
_NUMBER = re.compile(r"\d+")


def parse_title(raw: str) -> tuple[str, int | None, tuple[str, ...]]:
    """Split a MovieLens title into (display title, year, alternative titles).

    >>> parse_title("City of Lost Children, The (Cité des enfants perdus, La) (1995)")
    ('The City of Lost Children', 1995, ('La Cité des enfants perdus',))
    """
    title, year = _MEDIUM_SUFFIX.sub("", " ".join(raw.split())), None
    if (match := _YEAR_SUFFIX.search(title)) and match.start():
        title, year = _MEDIUM_SUFFIX.sub("", title[: match.start()].rstrip()), int(match[1])
    alternatives: list[str] = []
    # Parentheses that open the title or touch a word are part of it: (500) Days of Summer, Monster(s).
    while (start := _find_final_parenthesis(title)) and title[start - 1] in " )":
        alternatives.insert(0, _move_article_to_front(_AKA_PREFIX.sub("", title[start + 1 : -1].strip())))
        title = title[:start].rstrip()
    title = _move_article_to_front(title)
    return (
        title,
        year,
        tuple(dict.fromkeys(name for name in alternatives if name not in ("", title, str(year)))),
    )


def _find_final_parenthesis(title: str) -> int:
    """Return the index of the parenthesis that the title's last character closes, or 0."""
    if not title.endswith(")"):
        return 0
    depth = 0
    for index in reversed(range(len(title))):
        depth += (title[index] == ")") - (title[index] == "(")
        if not depth:
            return index
    return 0


def _move_article_to_front(title: str) -> str:
    match = "," in title and (_INVERTED_TITLE.fullmatch(title) or _INVERTED_WITH_SUBTITLE.fullmatch(title))
    if not match:
        return title
    name, article, *subtitle = match.groups()
    # "Die" and "I" are English words too: Die, Mommie, Die.
    if article in ("Die", "I") and article in re.findall(r"\w+", name):
        return title
    return article.capitalize() + ("" if article.endswith("'") else " ") + name + "".join(subtitle)


def tokenize_title(title: str) -> list[str]:
    """Return the case-folded words, without a leading or trailing article, and Roman numerals as digits."""
    tokens = [_ROMAN_NUMERALS.get(word, word) for word in split_words(_ARTICLE_SUFFIX.sub("", title))]
    return tokens[1:] if len(tokens) > 1 and tokens[0] in ARTICLES else tokens


def convert_number_words(tokens: list[str]) -> list[str]:
    """Replace tokens such as `seven` with digits."""
    return [_NUMBER_WORDS.get(token, token) for token in tokens]


def normalize_title(title: str) -> str:
    """Reduce a title to the tokens that are the same on every site, joined by spaces."""
    tokens = convert_number_words(tokenize_title(_3D_SUFFIX.sub("", title)))
    tokens = [_ABBREVIATIONS.get(token, token) for token in tokens]
    return " ".join([token for token in tokens if token not in _STOP_WORDS] or tokens) or title.strip()


def remove_spaces(normalized_title: str) -> str:
    """Return the lookup key of a normalized title, by which Spider-Man equals Spiderman."""
    return normalized_title.replace(" ", "")


def list_full_titles(title: str, other_titles: Sequence[str]) -> list[str]:
    """Return a movie's complete titles. The first alternative may instead be the end of `title`."""
    if not title:
        return list(other_titles)
    return [title, *other_titles, *(f"{title} {other}" for other in other_titles[:1])]


def list_partial_titles(title: str) -> list[str]:
    """Return the title without a subtitle, without a series name, or without a possessive prefix."""
    separators = list(_SUBTITLE_SEPARATOR.finditer(title))[:_MAX_SEPARATORS]
    prefixes = [title[: separator.start()] for separator in separators if separator.start()]
    suffixes = [title[separator.end() :] for separator in separators]
    if possessive := _POSSESSIVE_PREFIX.fullmatch(title):
        suffixes.append(possessive[1])
    # A one-word suffix does not identify a movie: Legacy is not Tron: Legacy.
    return prefixes + [suffix for suffix in suffixes if " " in suffix.strip()]


def extract_numbers(normalized_title: str) -> list[str]:
    """Return the digit sequences. Titles that differ in these are usually a movie and its sequel."""
    return _NUMBER.findall(normalized_title)


def is_respelling(first: str, second: str) -> bool:
    """Return whether two normalized titles that differ by a few letters are the same title.

    Single words, puns and plurals are rejected, since they are usually different movies.
    """
    first_initials, second_initials = ([word[0] for word in title.split()] for title in (first, second))
    return (
        len(first) >= _MIN_RESPELLING_LENGTH
        and " " in first
        and abs(len(first) - len(second)) <= 2
        and first.rstrip("s") != second.rstrip("s")
        and first_initials == second_initials
        and extract_numbers(first) == extract_numbers(second)
    )


def is_abridged(first: str, second: str) -> bool:
    """Return whether one normalized title is the other with interior words omitted."""
    short, long = sorted((first.split(), second.split()), key=len)
    # Star Trek: The Wrath of Khan may omit its number; a title of three words may not.
    if len(short) < 4 and extract_numbers(first) != extract_numbers(second):
        return False
    remaining = iter(long)
    is_subsequence = all(word in remaining for word in short)
    return len(short) >= 3 and (short[0], short[-1]) == (long[0], long[-1]) and is_subsequence


def is_plausible_variant(query: str, title: str, is_known_word: Callable[[str], bool]) -> bool:
    """Return whether two similar normalized titles could be one movie. Creep is no variant of Creed."""
    if extract_numbers(query) != extract_numbers(title):
        return False
    query_words, title_words = query.split(), title.split()
    opcodes = SequenceMatcher(None, query_words, title_words, autojunk=False).get_opcodes()
    shared = (word for tag, start, stop, *_ in opcodes if tag == "equal" for word in query_words[start:stop])
    if sum(map(len, shared)) >= _MIN_SHARED_LENGTH:
        return True
    return all(
        _is_word_variant("".join(query_words[i1:i2]), "".join(title_words[j1:j2]), is_known_word)
        for tag, i1, i2, j1, j2 in opcodes
        if tag != "equal"
    )


def _is_word_variant(word: str, other: str, is_known_word: Callable[[str], bool]) -> bool:
    if not (word and other):
        # One title omits a word such as "of" or "a".
        return len(word + other) <= 2
    if _fold_spelling(word) == _fold_spelling(other):
        return True
    length = max(len(word), len(other))
    max_distance = 2 if length > 8 else 1
    is_close = length >= _MIN_TYPO_LENGTH and DamerauLevenshtein.distance(word, other) <= max_distance
    # A substitution gives another real word (Mobster) more often than an insertion does (Nostalghia).
    is_insertion = Indel.distance(word, other) == 1
    return is_close and word[0] == other[0] and (is_insertion or not is_known_word(word))


def _fold_spelling(word: str) -> str:
    word = word.removesuffix("s")
    for pattern, replacement in _SPELLING_SUBSTITUTIONS:
        word = re.sub(pattern, replacement, word)
    return word
