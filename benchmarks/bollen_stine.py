"""How often the Bollen-Stine test and the estimator's own test reject at 5%, in seeded samples.

Name designs to run only those. With 19 or 39 draws, a p-value of 0.05 is exactly attainable.
"""

import sys
import warnings
from typing import Any, NamedTuple

import numpy as np

import semkit


class Design(NamedTuple):
    population: str
    model: str
    rows: int
    seeds: range
    draws: int
    drawing: dict[str, Any]
    fitting: dict[str, Any]


FOUR_POINTS = "-0.8*t1 + 0*t2 + 1*t3"


def six_items(cuts: str = FOUR_POINTS, cross: float = 0, seeds: range = range(400)) -> Design:
    factors = f"f =~ .8*a + .7*b + .6*c + {cross}*d; g =~ .8*e + .7*h + .6*d; f ~~ .3*g"
    population = f"{factors}; a + b + c + d + e + h | {cuts}"
    return Design(population, "f =~ a + b + c; g =~ e + h + d", 300, seeds, 39, {}, {})


def twelve_items() -> Design:
    f, g = (" + ".join(f".7*{name}{i}" for i in range(6)) for name in "ab")
    model = f"f =~ {f}; g =~ {g}"
    population = f"{model}; f ~~ .3*g; {f'{f} + {g}'.replace('.7*', '')} | {FOUR_POINTS}"
    return Design(population, model.replace(".7*", ""), 300, range(200), 39, {}, {})


def two_levels(samples: int, omitted: str = "", **shapes: dict[str, float]) -> Design:
    population = f"""
    level: 1
        fw =~ 1*a + .8*b + .7*c + .6*d; fw ~ .4*x; {omitted}
    level: 2
        fb =~ 1*a + .8*b + .7*c + .6*d; fb ~~ .5*fb; a ~~ .2*a; b ~~ .2*b; c ~~ .2*c; d ~~ .2*d; fb ~ .4*w
    """
    model = "level: 1\nfw =~ a + b + c + d; fw ~ x\nlevel: 2\nfb =~ a + b + c + d; fb ~ w"
    drawing, fitting = {"cluster_size": [5, 10, 15], **shapes}, {"cluster": "cluster", "estimator": "MLR"}
    return Design(population, model, 1000, range(samples), 19, drawing, fitting)


DESIGNS = {
    "wlsmv": six_items(),
    "binary": six_items("0.5*t1"),
    "twelve": twelve_items(),
    "cross_loading": six_items(cross=0.2, seeds=range(200)),
    "levels": two_levels(200),
    "levels_skewed": two_levels(300, skewness=dict.fromkeys("abcd", 1.5), kurtosis=dict.fromkeys("abcd", 5)),
    "levels_covariance": two_levels(100, "a ~~ .25*b"),
}


def pvalues(design: Design, seed: int) -> tuple[float, float]:
    rows = semkit.simulate(design.population, design.rows, seed, **design.drawing)
    fit = semkit.sem(design.model, rows, **design.fitting)
    measures = fit.fit_measures()
    return fit.bollen_stine(design.draws, seed).pvalue, measures.get("pvalue_scaled", measures["pvalue"])


if __name__ == "__main__":
    warnings.simplefilter("ignore", semkit.SemkitWarning)
    for name in sys.argv[1:] or DESIGNS:
        found = np.array([pvalues(DESIGNS[name], seed) for seed in DESIGNS[name].seeds])
        bootstrap, own = (found <= 0.05).mean(0)
        print(
            f"{name}: {len(found)} samples, Bollen-Stine {bootstrap:.3f}, its own test {own:.3f}", flush=True
        )
