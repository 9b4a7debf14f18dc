"""Errors that point at a place in the model text."""

from semkit.errors import ModelSyntaxError
from semkit.messages import display_width

_CONTEXT = 60  # Characters shown on either side of the caret.


class SyntaxFault(Exception):
    """A fault at an offset in the text. The parser turns it into a ModelSyntaxError."""

    def __init__(self, offset: int, message: str) -> None:
        super().__init__(message)
        self.offset = offset


def locate(fault: SyntaxFault, text: str) -> ModelSyntaxError:
    """Return the error with its line and column, the line itself and a caret."""
    line_start = text.rfind("\n", 0, fault.offset) + 1
    line, column = text.count("\n", 0, line_start) + 1, fault.offset - line_start + 1
    before = text[line_start : fault.offset][-_CONTEXT:].replace("\t", " ")
    after = text[fault.offset : fault.offset + _CONTEXT].partition("\n")[0]
    width = display_width(before)
    message = f"Model line {line}, column {column}: {fault}\n    {before}{after}\n    {' ' * width}^"
    return ModelSyntaxError(message, line, column)
