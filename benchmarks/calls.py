"""Time every public call once on a small and a large input, to find the slow ones. Prints a Markdown table.

A method is timed on a fit that is already made, but on which nothing has been asked for.
"""

import sys
import tempfile
import time
import warnings
from contextlib import chdir, redirect_stdout
from copy import copy
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
from simulation import class_data, clustered_data, factor_data, factor_model, five_point, trajectory_data
from workloads import CURVE, TWO_LEVELS

import semkit
from semkit.cli import main as command

SIZES = {"small": (400, 12, 3), "large": (20_000, 40, 5)}  # Rows, items and factors


def calls(rows: int, items: int, factors: int) -> dict:
    """Each entry is a call, or a fitting call and what to ask of its fit."""
    rng = np.random.default_rng(77)
    data, model = factor_data(rng, rows, items, factors), factor_model(items, factors)
    names, half = list(data), rng.integers(0, 2, rows)
    grouped, rated = data.assign(g=half), five_point(data, names)
    scale = rated[semkit.Model(model).statements().query("lhs == 'f1'").rhs]
    answers, waves, pupils = (
        class_data(rng, rows, items // 2, 3),
        trajectory_data(rng, rows),
        clustered_data(rng, rows // 12),
    )
    occasions = np.reshape(list(answers)[: 3 * (items // 6)], (3, -1)).tolist()
    long = waves.reset_index().melt("index", var_name="wave").assign(wave=lambda d: d.wave.factorize()[0])
    paths = f"{model}\nf3 ~ a*f1 + b*f2\nf2 ~ f1"
    data.to_csv("data.csv", index=False)
    Path("model.txt").write_text(model)

    fits = {
        "cfa": lambda: semkit.cfa(model, data),
        "sem": lambda: semkit.sem(paths, data),
        "sem, latent product": lambda: semkit.sem(f"{model}\nf3 ~ f1 + f2 + f1:f2", data),
        "cfa, ordinal": lambda: semkit.cfa(model, rated, ordered=True),
        "growth": lambda: semkit.growth(CURVE, waves),
        "efa": lambda: semkit.efa(data, factors),
        "irt": lambda: semkit.irt(scale.assign(g=half), "graded", group="g"),
        "lca": lambda: semkit.lca(answers.assign(x=data[names[0]]), classes=3, items=list(answers)),
        "latent_markov": lambda: semkit.latent_markov(answers, waves=occasions, states=2),
        "sem, two levels": lambda: semkit.sem(TWO_LEVELS, pupils, cluster="cluster"),
    }
    methods = {
        "cfa": "summary estimates standardized fit_measures vcov matrices implied residuals r_squared "
        "coverage modification_indices scores reliability htmt bootstrap bollen_stine table methods",
        "sem": "effects predict",
        "sem, latent product": "estimates scores simple_slopes modification_indices reliability",
        "cfa, ordinal": "summary modification_indices scores reliability",
        "growth": "plot_trajectories",
        "efa": "loadings factor_correlations communalities",
        "irt": "summary scores m2 modification_indices",
        "lca": "summary class_shares item_probabilities posterior classify classification_table pattern_test "
        "bivariate_residuals plot_profiles",
        "latent_markov": "initial_probabilities transitions state_shares most_probable_paths predict",
        "sem, two levels": "icc fit_by_level scores modification_indices",
    }
    by_group = "items information category_curves marginal_reliability plot_categories plot_information"
    asked = {
        f"{kind}: {name}": (kind, getattr(semkit.Fit, name))
        for kind in methods
        for name in methods[kind].split()
    }
    asked |= {
        f"irt: {name}": ("irt", lambda f, name=name: getattr(f, name)(group=0))
        for name in f"{by_group} item_fit local_dependence reliability".split()
    }
    asked |= {
        "irt: semkit.dif": ("irt", semkit.dif),
        "irt: standardized residuals": ("irt", lambda f: f.residuals("standardized", group=0)),
        "lca: standardized residuals": ("lca", lambda f: f.residuals("standardized")),
        "sem, two levels: semkit.simulate": ("sem, two levels", lambda f: semkit.simulate(f, rows, seed=1)),
        "sem: wald": ("sem", lambda f: f.wald("a == b")),
        "lca: class_covariates": ("lca", lambda f: f.class_covariates("x")),
        "lca: class_outcomes": ("lca", lambda f: f.class_outcomes("x")),
        "cfa: diagram to SVG": ("cfa", lambda f: f.diagram().save("model.svg")),
        "cfa: table to Word": ("cfa", lambda f: f.table().save("table.docx")),
        "cfa: report": ("cfa", lambda f: f.report("report.html")),
        "cfa: save and load": ("cfa", lambda f: (f.save("fit.json"), semkit.load("fit.json"))),
        "cfa: semkit.simulate": ("cfa", lambda f: semkit.simulate(f, rows, seed=1)),
        "cfa: semkit.power, 100 times 400 rows": (
            "cfa",
            lambda f: semkit.power(f, 400, replications=100, seed=1),
        ),
        "cfa: semkit.compare": ("cfa", lambda f: semkit.compare(f, semkit.cfa(model, data, orthogonal=True))),
        "cfa: semkit.pool of 5": ("cfa", lambda f: semkit.pool([copy(f) for _ in range(5)]).summary()),
    }
    others = {
        "read_data": lambda: semkit.read_data("data.csv"),
        "from_long": lambda: semkit.from_long(long, id="index", time="wave", value="value"),
        "correlations": lambda: semkit.correlations(rated, ordered=True),
        "invariance": lambda: semkit.invariance(model, grouped, group="g"),
        "lpa": lambda: semkit.lpa(data[names[: items // 3]], classes=3),
        "compare_classes, 1 to 3, 9 draws": lambda: semkit.compare_classes(
            semkit.lca, answers, classes=3, draws=9
        ),
        "factor_counts": lambda: semkit.factor_counts(data, range(1, factors + 2)),
        **{
            name: lambda name=name: getattr(semkit, name)(data)
            for name in ("parallel_analysis", "factorability", "pca")
        },
        "tetrads": lambda: semkit.tetrads(data[names[: items // 2]]),
        "rmsea_power": lambda: semkit.rmsea_power(items, rows),
        "command: fit": lambda: command(["fit", "model.txt", "data.csv"]),
        "command: diagram": lambda: command(["diagram", "model.txt", "model.svg"]),
    }
    return fits | {name: (fits[kind], ask) for name, (kind, ask) in asked.items()} | others


def seconds(call, made: dict) -> float:
    """Slow fits are made once, and shared."""
    arguments = ()
    if isinstance(call, tuple):
        fitting, call = call
        fit, cost = made[fitting]
        arguments = (fit if cost > 1 else fitting(),)
    start = time.perf_counter()
    with redirect_stdout(StringIO()):
        result = call(*arguments)
    made[call] = result if isinstance(result, semkit.Fit) else None, time.perf_counter() - start
    return made[call][1]


def main() -> None:
    warnings.simplefilter("ignore", semkit.SemkitWarning)
    times = {}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        # The first round pays for the imports.
        for size in ("small", *SIZES):
            made, times[size] = {}, {}
            for name, call in calls(*SIZES[size]).items():
                times[size][name] = seconds(call, made)
                print(size, name, f"{times[size][name]:.3f}", file=sys.stderr)
    print("| Call | Small | Large |\n|---|---|---|")
    for name, small, large in pd.DataFrame(times).sort_values("large", ascending=False).itertuples():
        print(f"| {name} | {small:.2g} s | {large:.2g} s |")


if __name__ == "__main__":
    main()
