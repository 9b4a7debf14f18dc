"""Structural equation modelling in lavaan's syntax."""

from semkit import datasets
from semkit.correlating import correlations
from semkit.data.files import read_data
from semkit.errors import (
    ConvergenceError,
    DataError,
    IdentificationError,
    ModelError,
    ModelSyntaxError,
    OptionError,
    SemkitError,
    SemkitWarning,
)
from semkit.fit import Fit
from semkit.fitting import cfa, growth, sem
from semkit.model import Model
from semkit.options import FitOptions
from semkit.version import VERSION

__version__ = VERSION

__all__ = [
    "ConvergenceError",
    "DataError",
    "Fit",
    "FitOptions",
    "IdentificationError",
    "Model",
    "ModelError",
    "ModelSyntaxError",
    "OptionError",
    "SemkitError",
    "SemkitWarning",
    "cfa",
    "correlations",
    "datasets",
    "growth",
    "read_data",
    "sem",
]
