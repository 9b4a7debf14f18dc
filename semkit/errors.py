"""The errors and the warning that semkit raises."""

from typing import Any


class SemkitError(Exception):
    """The root of every error that semkit raises on purpose."""


class ModelSyntaxError(SemkitError):
    """Model text that cannot be read. `line` and `column` count from 1."""

    def __init__(self, message: str, line: int = 0, column: int = 0) -> None:
        super().__init__(message)
        self.line = line
        self.column = column


class ModelError(SemkitError):
    """Model text that can be read, but does not describe a model that can be fitted."""


class DataError(SemkitError):
    """Data that the model cannot use."""


class NoRowsError(DataError):
    """A result that needs the fitted rows was asked of a loaded fit, which has none."""


class OptionError(SemkitError):
    """An option that is unknown, has a wrong value or contradicts another."""


class IdentificationError(SemkitError):
    """The data cannot determine some parameters. `parameters` names them."""

    def __init__(self, message: str, parameters: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.parameters = parameters


class ConvergenceError(SemkitError):
    """The optimiser did not reach a solution. `fit` holds its last iterate."""

    def __init__(self, message: str, fit: Any = None) -> None:
        super().__init__(message)
        self.fit = fit


class SemkitWarning(UserWarning):
    """A fit that was returned, but has problems to look at before it is reported."""
