"""What is timed. To add a workload, add an entry to WORKLOADS."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from simulation import (
    class_data,
    clustered_data,
    factor_data,
    factor_model,
    five_point,
    heavy_tailed,
    item_names,
    item_responses,
    profile_data,
    trajectory_data,
    with_gaps,
)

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
EFFECTS = """
indirect := a*b
total := a*b + c
"""
MEDIATION = DEMOCRACY.replace("dem60 ~ ind60", "dem60 ~ a*ind60").replace(
    "ind60 + dem60", "c*ind60 + b*dem60"
)
CURVE = "\n".join(line for line in GROWTH.splitlines() if "=~" in line)
TWO_LEVELS = """
level: 1
fw =~ y1 + y2 + y3
fw ~ x1 + x2 + x3
level: 2
fb =~ y1 + y2 + y3
fb ~ w1 + w2
"""


@dataclass(frozen=True)
class Peer:
    name: str
    target: float = 2  # How many times faster semkit is to be
    settings: dict[str, Any] = field(default_factory=dict)  # The peer's own arguments
    matching: dict[str, Any] = field(default_factory=dict)  # Options with which semkit does this peer's job
    draws: int | None = None  # Of a bootstrap, where the peer runs fewer and is compared per draw
    note: str = ""  # For the table: how the two jobs differ


@dataclass(frozen=True)
class Workload:
    model: str
    data: Callable[[np.random.Generator], pd.DataFrame]
    options: dict[str, Any] = field(default_factory=dict)  # lavaan gets them too, with dots for underscores.
    kind: str = "cfa"  # The function that fits
    task: str = "fit"  # Or what follows an untimed fit: "bootstrap", "modification_indices" or "scores"
    draws: int | None = None
    peers: tuple[Peer, ...] = ()  # A workload of scale has none.
    tenth: str | None = None  # The workload of a tenth of this one's size


def lavaan(target: float, **settings: Any) -> Peer:
    return Peer("lavaan", target, settings)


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


def incomplete(rows: int, items: int, count: int, **settings: Any) -> Workload:
    return Workload(
        factor_model(items, count),
        lambda rng: with_gaps(rng, factor_data(rng, rows, items, count), 0.15),
        **settings,
    )


def bootstrap(workload: Workload, draws: int, peer: Peer, peer_draws: int | None = None) -> Workload:
    return replace(workload, task="bootstrap", draws=draws, peers=(replace(peer, draws=peer_draws),))


def exploratory(rows: int, items: int, count: int, **settings: Any) -> Workload:
    block = " + ".join(f'efa("block")*f{k + 1}' for k in range(count))
    model = f"{block} =~ {' + '.join(item_names(items))}"
    return replace(factors(rows, items, count, **settings), model=model, options={"rotation": "geomin"})


def two_levels(clusters: int, **settings: Any) -> Workload:
    return Workload(
        TWO_LEVELS, lambda rng: clustered_data(rng, clusters), {"cluster": "cluster"}, "sem", **settings
    )


def item_response(
    rows: int, items: int, traits: int, categories: int = 5, general: bool = False, **settings: Any
) -> Workload:
    model, options = factor_model(items, traits), {"model": "2PL" if categories == 2 else "graded"}
    if general:
        model, options = f"g =~ {' + '.join(item_names(items))}\n{model}", options | {"orthogonal": True}
    return Workload(
        model,
        lambda rng: item_responses(rng, rows, items, traits, categories, general),
        options,
        "irt",
        **settings,
    )


NO_ERRORS = "the peer gives no standard errors"
SEMOPY = Peer("semopy")
OPENMX = Peer("OpenMx", matching={"information": "observed"}, note="observed information in both")
POLITICAL = Workload(DEMOCRACY, lambda _: datasets.load("political_democracy"), kind="sem")
SEARCH = {"classes": 4, "starts": 20}

# A peer runs at its defaults, unless its answer is then too rough to agree.
WORKLOADS = {
    "ml_small": Workload(
        HOLZINGER.read_text(encoding="utf-8"),
        lambda _: datasets.load("holzinger1939"),
        peers=(lavaan(5), SEMOPY, OPENMX),
    ),
    "ml_sem": replace(POLITICAL, peers=(lavaan(6), SEMOPY)),
    "ml_large": factors(
        5000, 100, 10, peers=(lavaan(25), replace(SEMOPY, settings={"options": {"ftol": 1e-7}}), OPENMX)
    ),
    "growth": Workload(GROWTH, lambda _: datasets.load("growth"), kind="growth", peers=(lavaan(6),)),
    "mlr": robust(5000, 48, 6, peers=(lavaan(25),)),
    "fiml": incomplete(
        1500, 20, 4, peers=(lavaan(100, missing="ml"), Peer("OpenMx", note="the peer gives no test of fit"))
    ),
    "groups": grouped(20, peers=(lavaan(30),)),
    "wlsmv": ordinal(2500, 25, 5, peers=(lavaan(15),)),
    "wlsmv_large": ordinal(3000, 60, 6, peers=(lavaan(15),)),
    "wlsmv_mixed": ordinal(2500, 25, 5, step=2, peers=(lavaan(10),)),
    "wlsmv_covariates": ordinal(2500, 25, 5, covariates=3, peers=(lavaan(10),)),
    "wlsmv_pairwise": ordinal(2500, 25, 5, gaps=0.1, peers=(lavaan(10, missing="pairwise"),)),
    "bootstrap": bootstrap(replace(POLITICAL, model=MEDIATION + EFFECTS), 1000, lavaan(30)),
    "bootstrap_fiml": bootstrap(incomplete(500, 12, 3), 200, lavaan(10, missing="ml"), 30),
    "bootstrap_wlsmv": bootstrap(ordinal(1000, 12, 3), 200, lavaan(10), 50),
    "bootstrap_groups": bootstrap(grouped(4), 1000, lavaan(10), 100),
    "modification_indices": factors(5000, 100, 10, task="modification_indices", peers=(lavaan(10),)),
    "scores": factors(1_000_000, 12, 3, task="scores", peers=(lavaan(10),)),
    "efa": exploratory(
        2000,
        30,
        5,
        peers=(
            Peer("lavaan", 15, matching={"rotation_args": {"se": "lavaan"}}, note="lavaan's errors in both"),
        ),
    ),
    "twolevel": two_levels(200, peers=(lavaan(10),)),
    "irt_2pl": item_response(
        20_000,
        50,
        1,
        2,
        peers=(
            Peer("R mirt", 60, {"TOL": 1e-5}),
            Peer("Python mirt", settings={"model": "2PL", "n_quadpts": 91}),
        ),
    ),
    "irt_graded": item_response(
        5000,
        20,
        1,
        peers=(Peer("R mirt", 25), Peer("Python mirt", settings={"model": "GRM", "n_quadpts": 61})),
    ),
    "irt_two_factors": item_response(2000, 12, 2, peers=(Peer("R mirt", 10),)),
    "irt_bifactor": item_response(2000, 12, 3, general=True, peers=(Peer("R mirt", 10),)),
    "irt_three_factors": item_response(
        1000, 12, 3, peers=(Peer("R mirt", 10, {"quadpts": 17, "TOL": 1e-5}),)
    ),
    "lca": Workload(
        "",
        lambda rng: class_data(rng, 5000, 20, 4),
        SEARCH,
        "lca",
        peers=(
            Peer("poLCA", 25, note="the peer's errors, from the scores, are not compared"),
            Peer("StepMix", settings={"measurement": "bernoulli"}, note=NO_ERRORS),
        ),
    ),
    "lpa": Workload(
        "",
        lambda rng: profile_data(rng, 5000, 10, 4),
        SEARCH | {"variances": "varying"},
        "lpa",
        peers=(
            Peer("StepMix", 5, {"measurement": "gaussian_diag"}, note=NO_ERRORS),
            Peer("scikit-learn", settings={"covariance_type": "diag", "tol": 1e-5}, note=NO_ERRORS),
        ),
    ),
    "growth_mixture": Workload(
        CURVE,
        lambda rng: trajectory_data(rng, 1000),
        SEARCH | {"classes": 3},
        "growth",
        peers=(Peer("OpenMx", 10),),
    ),
    "ml_500": factors(5000, 500, 50),
    "mlr_million": robust(1_000_000, 50, 5),
    "groups_10": grouped(10),
    "groups_100": grouped(100, tenth="groups_10"),
    "wlsmv_150": ordinal(10_000, 150, 15),
    "twolevel_1000": two_levels(1000),
    "twolevel_10000": two_levels(10_000, tenth="twolevel_1000"),
    "irt_five_factors": item_response(1000, 20, 5),
    "irt_six_factors": item_response(1000, 24, 6),
    "irt_million": item_response(1_000_000, 100, 1, 2),
}
