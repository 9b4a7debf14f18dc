"""Structural equation modelling in lavaan's syntax."""

from semkit import datasets, templates
from semkit.bootstrap import Bootstrap
from semkit.class_counts import ClassComparison, compare_classes
from semkit.comparison import compare
from semkit.correlating import correlations
from semkit.data.files import read_data
from semkit.data.triangle import lower_triangle
from semkit.errors import (
    ConvergenceError,
    DataError,
    IdentificationError,
    ModelError,
    ModelSyntaxError,
    NoRowsError,
    OptionError,
    SemkitError,
    SemkitWarning,
)
from semkit.exploratory.components import pca
from semkit.exploratory.retention import factorability, parallel_analysis
from semkit.factoring import efa, factor_counts
from semkit.fit import Fit
from semkit.fitting import cfa, growth, sem
from semkit.irt import irt
from semkit.ladder import Invariance, invariance
from semkit.latent_classes import lca, lpa
from semkit.latent_states import latent_markov
from semkit.loading import load
from semkit.model import Model
from semkit.options import FitOptions
from semkit.planning import power, rmsea_power
from semkit.pooling import PooledFit, pool
from semkit.publishing.table import Table, save_tables
from semkit.scanning import dif
from semkit.simulation import simulate
from semkit.tabulating import table
from semkit.vanishing import tetrads
from semkit.version import VERSION
from semkit.waves import Waves, from_long

__version__ = VERSION

__all__ = [
    "Bootstrap",
    "ClassComparison",
    "ConvergenceError",
    "DataError",
    "Fit",
    "FitOptions",
    "IdentificationError",
    "Invariance",
    "Model",
    "ModelError",
    "ModelSyntaxError",
    "NoRowsError",
    "OptionError",
    "PooledFit",
    "SemkitError",
    "SemkitWarning",
    "Table",
    "Waves",
    "cfa",
    "compare",
    "compare_classes",
    "correlations",
    "datasets",
    "dif",
    "efa",
    "factor_counts",
    "factorability",
    "from_long",
    "growth",
    "invariance",
    "irt",
    "latent_markov",
    "lca",
    "load",
    "lower_triangle",
    "lpa",
    "parallel_analysis",
    "pca",
    "pool",
    "power",
    "read_data",
    "rmsea_power",
    "save_tables",
    "sem",
    "simulate",
    "table",
    "templates",
    "tetrads",
]
