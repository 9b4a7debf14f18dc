"""Variables' names as users list them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from semkit.errors import OptionError
from semkit.messages import listing

_RANGE = re.compile(r"(\D+|.*\D)(\d{1,5})-\1(\d{1,5})")


def listed_names(names: str | Iterable[str]) -> list[str]:
    """Return a list as it is, and text split as in Mplus: 'id y1-y3' is id, y1, y2 and y3."""
    if isinstance(names, str):
        words = re.sub(r"\s*-\s*", "-", names).replace(",", " ").replace(";", " ").split()
        names = (name for word in words for name in _expanded(word))
    listed = list(names) if isinstance(names, Iterable) else []
    if not listed or not all(isinstance(name, str) for name in listed):
        raise OptionError("names= takes a list of names, or text such as 'id y1-y6'.")
    if repeated := [name for name, count in Counter(listed).items() if count > 1]:
        raise OptionError(f"names= has {listing(repeated)} more than once. Give each variable its own name.")
    return listed


def _expanded(word: str) -> Iterator[str]:
    if not (span := _RANGE.fullmatch(word)):
        yield word
        return
    stem, first, last = span.groups()
    if int(first) > int(last):
        raise OptionError(f"The range {word} in names= runs backwards. Put the lower number first.")
    yield from (f"{stem}{number:0{len(first)}}" for number in range(int(first), int(last) + 1))
