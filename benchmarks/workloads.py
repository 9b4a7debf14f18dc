"""What is timed. To add a workload, add an entry to WORKLOADS."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from simulation import factor_data, factor_model, five_point, heavy_tailed, item_names, with_gaps

from semkit import datasets

HOLZINGER = Path(__file__).resolve().parents[1] / "examples" / "holzinger.lav"
DEMOCRACY = """
ind60 =~ x1 + x2 + x3
dem60 =~ y1 + y2 + y3 + y4
dem65 =~ y5 + y6 + y7 + y8
dem60 ~ ind60
dem65 ~ ind60 + dem60
y1 ~~ y5
y2 ~~ y4 + y6
y3 ~~ y7
y4 ~~ y8
y6 ~~ y8
"""
GROWTH = """
i =~ 1*t1 + 1*t2 + 1*t3 + 1*t4
s =~ 0*t1 + 1*t2 + 2*t3 + 3*t4
i ~ x1 + x2
s ~ x1 + x2
t1 ~ c1
t2 ~ c2
t3 ~ c3
t4 ~ c4
"""


@dataclass(frozen=True)
class Workload:
    model: str
    data: Callable[[np.random.Generator], pd.DataFrame]
    options: dict[str, Any] = field(default_factory=dict)  # lavaan gets them too, with dots for underscores.
    lavaan: dict[str, Any] = field(default_factory=dict)  # What lavaan needs besides, to do the same job.
    semopy: dict[str, Any] = field(default_factory=dict)  # Arguments of its fit().
    kind: str = "cfa"
    peers: tuple[str, ...] = ("lavaan",)  # The first is the reference; a scale workload has none.
    target: float | None = None  # How many times faster than the reference semkit is to be.


def factors(rows: int, items: int, count: int, **settings: Any) -> Workload:
    return Workload(factor_model(items, count), lambda rng: factor_data(rng, rows, items, count), **settings)


def robust(rows: int, items: int, count: int, **settings: Any) -> Workload:
    return Workload(
        factor_model(items, count),
        lambda rng: heavy_tailed(rng, factor_data(rng, rows, items, count)),
        {"estimator": "MLR"},
        **settings,
    )


def grouped(groups: int, **settings: Any) -> Workload:
    return Workload(
        factor_model(12, 3),
        lambda rng: factor_data(rng, 300 * groups, 12, 3, groups=groups),
        {"group": "site", "group_equal": ["loadings", "intercepts"]},
        **settings,
    )


def ordinal(
    rows: int, items: int, count: int, step: int = 1, covariates: int = 0, gaps: float = 0, **settings: Any
) -> Workload:
    """Every `step`th item has five points, and the others stay continuous."""
    ordered = item_names(items)[::step]

    def data(rng: np.random.Generator) -> pd.DataFrame:
        frame = five_point(factor_data(rng, rows, items, count, covariates), ordered)
        return with_gaps(rng, frame, gaps) if gaps else frame

    options = {"estimator": "WLSMV", "ordered": ordered}
    return Workload(factor_model(items, count, covariates), data, options, **settings)


BOTH = ("lavaan", "semopy")
WORKLOADS = {
    "ml_small": Workload(
        HOLZINGER.read_text(encoding="utf-8"), lambda _: datasets.load("holzinger1939"), peers=BOTH, target=5
    ),
    "ml_sem": Workload(
        DEMOCRACY, lambda _: datasets.load("political_democracy"), kind="sem", peers=BOTH, target=6
    ),
    # At its default of 1e-6, semopy stops too far from this optimum for the answers to agree.
    "ml_large": factors(5000, 100, 10, semopy={"options": {"ftol": 1e-7}}, peers=BOTH, target=25),
    "growth": Workload(GROWTH, lambda _: datasets.load("growth"), kind="growth", target=6),
    "mlr": robust(5000, 48, 6, target=25),
    "fiml": Workload(
        factor_model(20, 4),
        lambda rng: with_gaps(rng, factor_data(rng, 1500, 20, 4), 0.15),
        lavaan={"missing": "ml"},
        target=100,
    ),
    "groups": grouped(20, target=30),
    "wlsmv": ordinal(2500, 25, 5, target=15),
    "wlsmv_large": ordinal(3000, 60, 6, target=15),
    "wlsmv_mixed": ordinal(2500, 25, 5, step=2, target=10),
    "wlsmv_covariates": ordinal(2500, 25, 5, covariates=3, target=10),
    "wlsmv_pairwise": ordinal(2500, 25, 5, gaps=0.1, lavaan={"missing": "pairwise"}, target=10),
    "ml_500": factors(5000, 500, 50, peers=()),
    "mlr_million": robust(1_000_000, 50, 5, peers=()),
    "groups_10": grouped(10, peers=()),
    "groups_100": grouped(100, peers=()),
    "wlsmv_150": ordinal(10_000, 150, 15, peers=()),
}
