"""A fit of every kind with its data, and everything that can be asked of a fit, for the tests of saving."""

import warnings
from functools import cache
from pathlib import Path

import pandas as pd

import semkit

DATA = Path(__file__).parent / "data"
TWO = "visual =~ x1 + a*x2 + b*x3\ntextual =~ x4 + x5 + x6\n"
ORDINAL = "f =~ o1 + a*o2 + b*o3\ng =~ o4 + b5 + x6\n"
CURVE = "i =~ 1*t1 + 1*t2 + 1*t3 + 1*t4\ns =~ 0*t1 + 1*t2 + 2*t3 + 3*t4\n"
LEVELS = "level: 1\nfw =~ y1 + a*y2 + b*y3\nfw ~ x1\nlevel: 2\nfb =~ y1 + y2 + y3\nfb ~ w1"
SLOPES = 'level: 1\ny1 ~ rv("s")*x1 + a*x2\nlevel: 2\ny1 + s ~ w1\ny1 ~~ s'
TIMES = "i =~ 1*t1 + 1*t2 + 1*t3\ns =~ data(c1)*t1 + data(c2)*t2 + data(c3)*t3\ni ~ a*x1 + b*x2"
ESEM = 'efa("e")*f1 + efa("e")*f2 =~ x1 + x2 + x3 + x4 + x5 + x6\nx9 ~ a*f1 + b*f2'
SIX, CLASSES = [f"x{i}" for i in range(1, 7)], [f"u{i}" for i in range(1, 7)]
WAVES = {item: [f"{item}{t}" for t in (1, 2, 3)] for item in "abc"}


def read(name):
    file = DATA / f"{name}.csv"
    return pd.read_csv(file) if file.exists() else semkit.datasets.load(name)


def sem(model, **options):
    return lambda data: semkit.sem(model, data, **options)


def from_summaries(data):
    return semkit.cfa(TWO, sample_cov=data[SIX].cov(), sample_mean=data[SIX].mean(), sample_nobs=len(data))


def from_partitions(data):
    import dask.dataframe as dd

    return semkit.cfa(TWO, dd.from_pandas(data, npartitions=2), estimator="MLR")


def unconverged(data):
    try:
        semkit.cfa(TWO, data, max_iter=1)
    except semkit.ConvergenceError as error:
        return error.fit


CASES = {
    "ml": ("holzinger1939", sem(TWO + "textual ~ c*visual + ageyr\nvisual ~ d*ageyr\ncd := c*d")),
    "constraints": ("holzinger1939", sem(TWO + "a*b == 0.4\nx4 ~~ v*x4\nv > 0.5", effect_coding=False)),
    "effect_coding": (
        "holzinger1939",
        sem(TWO, effect_coding=True, meanstructure=True, likelihood="wishart"),
    ),
    "composite": ("holzinger1939", sem("c <~ 1*x1 + x2 + x3\nx4 ~ a*c\nx5 ~ b*c")),
    "moderation": ("tal_or", sem("reaction ~ a*pmi + b*cond + pmi:cond")),
    "no_errors": ("holzinger1939", sem(TWO, se="none")),
    "unconverged": ("holzinger1939", unconverged),
    "fiml": ("holzinger1939_missing", sem(TWO, aux="x9", sampling_weights="w", cluster="agemo")),
    "least_squares": ("holzinger1939", sem(TWO, estimator="ULSMV")),
    "groups": ("holzinger1939", sem(TWO, group="school", group_equal=["loadings"], estimator="MLR")),
    "uneven_groups": (
        "holzinger1939",
        sem("group: 1\nf =~ x1 + x2 + x3\ngroup: 2\nf =~ x1 + x2 + x3 + x9", group="sex"),
    ),
    "summaries": ("holzinger1939", from_summaries),
    "dask": ("holzinger1939", from_partitions),
    "growth": ("growth", lambda data: semkit.growth(CURVE + "i ~ a*x1 + b*x2", data)),
    "ordinal": (
        "holzinger1939_ordinal",
        sem(ORDINAL + "g ~ f + ageyr", ordered=["o1", "o2", "o3", "o4", "b5"]),
    ),
    "ordinal_groups": (
        "holzinger1939_ordinal",
        sem("f =~ b4 + b5 + b6", ordered=True, group="sex", parameterization="theta"),
    ),
    "definitions": ("growth", lambda data: semkit.growth(TIMES, data)),
    "efa": ("holzinger1939", lambda data: semkit.efa(data[SIX], 2, rotation_args={"rstarts": 3})),
    "esem": ("holzinger1939", sem(ESEM, rotation="oblimin", estimator="MLR")),
    "item_efa": (
        "holzinger1939_ordinal",
        lambda data: semkit.efa(data[["o1", "o2", "o3", "o4", "o5", "o6"]], 2, estimator="MML", ordered=True),
    ),
    "irt": ("lsat7", semkit.irt),
    "irt_groups": (
        "holzinger1939_ordinal",
        lambda data: semkit.irt(data, "graded", items=["o4", "o5", "o6"], group="school"),
    ),
    "nominal": ("science", lambda data: semkit.irt(data, "nominal")),
    "counts": (
        "holzinger1939",
        sem("agemo ~ a*x1 + b*x2", estimator="MML", family={"agemo": "negative_binomial"}),
    ),
    "latent_product": ("holzinger1939", sem("f =~ x4 + x5 + x6\nf ~ x2\nx1 ~ a*f + b*x2 + f:x2")),
    "lca": (
        "three_classes",
        lambda data: semkit.lca(data, items=CLASSES, covariates="x", classes=2, starts=4),
    ),
    "lpa": ("holzinger1939", lambda data: semkit.lpa(data, items=SIX[3:], classes=2, starts=4)),
    "growth_mixture": ("growth", lambda data: semkit.growth(CURVE, data, classes=2, starts=2)),
    "markov": ("panel_states", lambda data: semkit.latent_markov(data, waves=WAVES, states=2, starts=3)),
    "markov_covariates": (
        "panel",
        lambda data: semkit.latent_markov(
            data,
            waves={"a": WAVES["a"]},
            family={"a": "normal"},
            states=2,
            starts=2,
            covariates="z",
            stationary=False,
        ),
    ),
    "two_level": ("pupils", sem(LEVELS, cluster="school")),
    "random_slopes": ("pupils", sem(SLOPES, cluster="school")),
}


@cache
def fitted(name):
    """Return the fit and its data."""
    source, fit = CASES[name]
    data = read(source)
    with warnings.catch_warnings(action="ignore", category=semkit.SemkitWarning):
        return fit(data), data


def questions(fit, data):
    """What a loaded fit must answer as the fit does, be it by refusing."""
    labels = {"group": fit.groups, "level": (1, 2) * ("level:" in str(fit.model))}
    labels["latent_class"] = range(1, (fit.options.classes or 0) + 1)
    block = {kind: own[-1] for kind, own in labels.items() if len(own)}
    new = data.iloc[::12]
    plain = [
        *("estimates", "standardized", "fit_measures", "vcov", "summary", "methods", "effects", "ratios"),
        *("class_shares", "classification_table", "item_probabilities", "state_shares", "icc"),
        "initial_probabilities",
    ]
    by_block = [
        *("matrices", "implied", "residuals", "r_squared", "coverage", "loadings", "factor_correlations"),
        *("communalities", "reliability", "htmt", "information", "category_curves", "marginal_reliability"),
    ]
    of_rows = ["predict", "posterior", "classify", "most_probable_paths"]
    return {
        **{name: lambda fit, name=name: getattr(fit, name)() for name in plain},
        **{name: lambda fit, name=name: getattr(fit, name)(**block) for name in by_block},
        **{name: lambda fit, name=name: getattr(fit, name)(new) for name in of_rows},
        "facts": lambda fit: [fit.model, fit.options, fit.converged, fit.nobs, fit.groups, fit.problems],
        "correlation residuals": lambda fit: fit.residuals("cor", **block),
        "items": lambda fit: fit.items(se=True, **block),
        "transitions": lambda fit: fit.transitions(se=True),
        "standardized effects": lambda fit: fit.effects(standardized=True),
        "wald": lambda fit: fit.wald("a == b"),
        "simple slopes": lambda fit: fit.simple_slopes(**block).table,
        "scores": lambda fit: fit.scores(new, se=True),
        "unbiased scores": lambda fit: fit.scores(new, "bartlett"),
        "cluster scores": lambda fit: fit.scores(new, level=2),
        "apa": lambda fit: [fit.table(kind).markdown() for kind in ("estimates", "standardized", "fit")],
        "diagram": lambda fit: fit.diagram(show="standardized").dot(),
        "stars": lambda fit: fit.diagram(stars=True).dot(),
    }
