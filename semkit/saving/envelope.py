"""The file around a saved fit: what it says that it is, its format's number, and its checksum."""

import hashlib
import json

from semkit.errors import DataError
from semkit.saving.values import Part
from semkit.version import VERSION

KIND = "semkit fit"
FORMAT = 1
_AGAIN = "Restore it from a copy, or fit and save the model again."


def sealed(content: Part) -> bytes:
    """Return the file. Each part has a line of its own."""
    parts = {name: _compact(part) for name, part in content.items()}
    head = {"file": _compact(KIND), "format": _compact(FORMAT), "sha256": _compact(_checksum(parts))}
    return _encoded(
        "{\n" + ",\n".join(f'"{name}": {text}' for name, text in (head | parts).items()) + "\n}\n"
    )


def opened(source: bytes, name: str) -> Part:
    """Return the content of the file with this name, or raise DataError."""
    try:
        content = json.loads(source)
    except ValueError, RecursionError:
        if KIND.encode() in source[:100]:
            raise DataError(f"The saved fit {name} is cut short or damaged. {_AGAIN}") from None
        content = None
    if not isinstance(content, dict) or content.pop("file", None) != KIND:
        raise DataError(f"{name} is not a saved fit. Choose a file that fit.save() wrote.")
    number, checksum = content.pop("format", None), content.pop("sha256", None)
    if isinstance(number, int) and number > FORMAT:
        raise DataError(
            f"{name} is a saved fit of format {number}, and semkit {VERSION} reads up to format {FORMAT}. "
            "Upgrade semkit."
        )
    if number != FORMAT or checksum != _checksum({key: _compact(part) for key, part in content.items()}):
        raise DataError(f"The saved fit {name} was changed after it was saved. {_AGAIN}")
    return content


def inconsistent(name: str) -> DataError:
    return DataError(f"The parts of the saved fit {name} do not agree with each other. {_AGAIN}")


def _compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")  # A lone surrogate becomes JSON's own escape.


def _checksum(parts: dict[str, str]) -> str:
    """Of the content and not of the bytes, so that indentation and line ends may change."""
    members = ",".join(f"{_compact(name)}:{text}" for name, text in parts.items())
    return hashlib.sha256(_encoded(f"{{{members}}}")).hexdigest()
