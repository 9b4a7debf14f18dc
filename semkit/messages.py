"""Wording that errors, problems and summaries share."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import NamedTuple
from unicodedata import combining, east_asian_width


class Problem(NamedTuple):
    """Something a user should know about a fit. A serious one is also raised as a warning."""

    text: str
    serious: bool = True


class Section(NamedTuple):
    """The first cell of a row is its name. A row with no other cell is a subheading or a sentence."""

    title: str
    rows: Sequence[Sequence[str]] = ()
    header: Sequence[str] = ()
    paragraphs: Sequence[str] = ()


class WriteUp(NamedTuple):
    """Plain sentences for the methods paragraph."""

    sentences: Sequence[str] = ()


def listing(items: Iterable[object], conjunction: str = "and", most: int = 12) -> str:
    """Join items as in a sentence: 'a, b and c'."""
    words = [str(item) for item in items]
    if len(words) > most:
        words = [*words[:most], f"{len(words) - most} more"]
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}"


def display_width(text: str) -> int:
    """Return the columns that text takes in a terminal."""
    if text.isascii():
        return len(text)
    return sum(0 if combining(c) else 2 if east_asian_width(c) in "WF" else 1 for c in text)


def counted(number: float, noun: str) -> str:
    """Return '1 row' or '2 rows'."""
    return f"{number:.12g} {noun}{'' if number == 1 else 's'}"


def suggestion(word: str, candidates: Iterable[str], otherwise: str = "") -> str:
    """Return "Did you mean ...?" with the nearest candidate, or `otherwise` if none is near."""
    folded = {candidate.casefold(): candidate for candidate in candidates}
    close = get_close_matches(word.casefold(), folded, n=1)
    return f"Did you mean {folded[close[0]]!r}?" if close else otherwise
