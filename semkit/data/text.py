"""A file's bytes, and the text that they spell."""

from os import PathLike
from pathlib import Path

from charset_normalizer import from_bytes

from semkit.errors import OptionError, SemkitError

# A file of numbers has too few letters to tell one Windows code page from another, so only one is tried.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_ANY_CHAOS = 100.0  # Numbers and operators are not prose, so no text is rejected for looking unlike it.


def read_bytes(path: str | PathLike[str], kind: str, error: type[SemkitError], most: int = -1) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return file.read(most)
    except OSError as fault:
        raise error(f"Cannot open the {kind} file {path}: {fault.strerror}. Check the path.") from None


def decode(raw: bytes, encoding: str | None) -> str | None:
    """Return the text with plain line ends, or None if the bytes are no text in that encoding."""
    try:
        text = raw.decode(encoding) if encoding else _first_reading(raw)
    except UnicodeError:
        return None
    except LookupError:
        raise OptionError(
            f"There is no encoding {encoding!r}. Name one such as 'utf-8' or 'cp1251'."
        ) from None
    if text is None or "\0" in text:
        return None
    # DOS programs end a file with Ctrl-Z.
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def _first_reading(raw: bytes) -> str | None:
    """The library would rank the readings by their likeness to prose, and can then pass over valid UTF-8."""
    readings = from_bytes(raw, cp_isolation=_ENCODINGS, threshold=_ANY_CHAOS, preemptive_behaviour=False)
    return str(min(readings, key=lambda found: _ENCODINGS.index(found.encoding))) if readings else None


def not_text(path: str | PathLike[str], kind: str, encoding: str | None) -> str:
    return (
        f"The {kind} file {path} is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. "
        "Save it again as plain UTF-8 text, or name its encoding with encoding=."
    )
