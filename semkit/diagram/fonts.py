"""The size of text, from the font's own metrics."""

import unicodedata
from functools import cache, lru_cache
from typing import Any

from matplotlib import font_manager
from matplotlib.textpath import text_to_path

from semkit.errors import OptionError
from semkit.messages import suggestion

LINE_HEIGHT = 1.2  # In font sizes


def lines_of(text: str) -> list[str]:
    """Split text into lines, with spaces for the control characters that no format can hold."""
    return [
        "".join(" " if unicodedata.category(c) in ("Cc", "Cs") or c in "\ufffe\uffff" else c for c in line)
        for line in text.splitlines()
    ]


def text_size(text: str, font: str, size: float) -> complex:
    """Return the width and the height in points, as the real and the imaginary part."""
    lines = lines_of(text)
    width = max((_width(line, font) for line in lines), default=0.0)
    return size * complex(width, LINE_HEIGHT * len(lines))


def wrapped(text: str, width: float, font: str, size: float) -> str:
    """Break text at spaces into lines of at most `width` points."""
    lines: list[str] = []
    for word in text.split(" "):
        if lines and text_size(f"{lines[-1]} {word}", font, size).real <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return "\n".join(lines)


@lru_cache(maxsize=4096)
def _width(line: str, font: str) -> float:
    """Return a line's width in font sizes. It is unhinted, so it holds at every size and in every format."""
    properties = _properties(font)
    face = font_manager.get_font(font_manager.findfont(properties))
    known = "".join(c for c in line if face.get_char_index(ord(c)))
    width = text_to_path.get_text_width_height_descent(known, properties, ismath=False)[0] if known else 0
    # A viewer takes a missing character from another font, where it is rarely wider than it is tall.
    return float(width) + len(line) - len(known)


@cache
def _properties(font: str) -> font_manager.FontProperties:
    installed = font_manager.get_font_names()
    if font not in installed:
        advice = suggestion(font, installed, "matplotlib.font_manager.get_font_names() lists the fonts.")
        raise OptionError(f"font={font!r} is not installed. {advice}")
    plain: dict[str, Any] = dict.fromkeys(("style", "variant", "weight", "stretch"), "normal")
    return font_manager.FontProperties(family=[font], size=1, **plain)
