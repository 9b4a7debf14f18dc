"""Every kind of fit, every option and every tool. Run this file to print the tables of docs/combinations.md.

A check returns if the pair works, and lets a SemkitError through if it is refused. Where it can, it holds the
result to what must be true of it: frequencies are repeated rows, free groups are separate fits, and so on.
"""

import re
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from unittest.mock import patch

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
from numpy.testing import assert_allclose

import semkit

DATA = Path(__file__).parent / "data"
KEY = ["lhs", "op", "rhs"]


def _with_design(frame):
    rows = np.arange(len(frame))
    frame = frame.assign(noise=np.random.default_rng(0).normal(size=len(frame)))
    return frame.assign(half=rows % 2, times=1 + (rows % 3 == 0), site=rows // 5, extra=np.sin(rows))


TESTS = _with_design(pd.read_csv(DATA / "holzinger1939_ordinal.csv"))
TESTS = TESTS.assign(half=TESTS["sex"], n=TESTS["x6"].round(), age=TESTS["ageyr"] - 13)
PANEL = _with_design(pd.read_csv(DATA / "panel.csv"))
STATES = _with_design(pd.read_csv(DATA / "panel_states.csv").head(200))
PUPILS = _with_design(pd.read_csv(DATA / "pupils.csv")).assign(half=lambda frame: frame["sector"])


class NotApplicable(Exception):
    """The pair cannot even be asked for."""


@dataclass(frozen=True)
class Kind:
    """The model labels two free parameters p and q, and `items` are among the columns that it explains."""

    model: str  # Empty for a function that writes its own
    data: pd.DataFrame
    items: tuple[str, ...]
    options: dict = field(default_factory=dict)
    call: Callable = semkit.sem

    def fit(self, data=None, more="", **options):
        data = self.data if data is None and "sample_cov" not in options else data
        if not self.model:
            if more:
                raise NotApplicable
            return self.call(data, **self.options | options)
        first, header, second = self.model.partition("level: 2")
        return self.call(f"{first}\n{more}\n{header}{second}", data, **self.options | options)

    @cached_property
    def base(self):
        return self.fit()

    @cached_property
    def tighter(self):
        return self.fit(more="p == q")

    @cached_property
    def moderated(self):
        return self.fit(more=f"{self.items[1]} ~ extra + noise + extra:noise") if self.model else self.base

    @cached_property
    def predicted(self):
        """With a covariate, whose other paths are absent."""
        return self.fit(more=f"{self.items[1]} ~ noise") if self.model else self.fit(covariates="noise")

    @cached_property
    def repeated(self):
        return self.fit(self.data.loc[self.data.index.repeat(self.data["times"])].reset_index(drop=True))

    @cached_property
    def unlabelled(self):
        return replace(self, model=self.model.replace("p*", "").replace("q*", ""))

    @cached_property
    def ordinal(self):
        """With at least one ordinal item."""
        if "ordered" in self.options:
            return self
        if not self.model:
            return replace(self, options=self.options | {"ordered": True})
        name = self.items[1]
        data = self.data.assign(**{name: 1 * (self.data[name] > self.data[name].quantile(0.4))})
        return replace(self, data=data, options=self.options | {"ordered": [name]})


_X, _O = [f"x{i}" for i in range(1, 7)], [f"o{i}" for i in range(1, 7)]
_TWO = "f =~ x1 + x2 + x3; g =~ x4 + p*x5 + q*x6; g ~ f"
_BLOCK = 'efa("e")*f + efa("e")*g =~ x1 + x2 + x3 + x4 + x5 + x6'
_CURVE = (
    "i =~ 1*y1 + 1*y2 + 1*y3; s =~ data(a1)*y1 + data(a2)*y2 + data(a3)*y3; i ~ p*z; s ~ q*z; s ~~ 0*s + 0*i"
)
_LEVELS = "level: 1\nf =~ y1 + p*y2 + q*y3 + y4; f ~ x1\nlevel: 2\ng =~ y1 + y2 + y3 + y4"
_APART = TESTS.assign(**{x: TESTS[x] + 4 * TESTS["sex"] for x in _X})
_WAVES = [["a1", "b1"], ["a2", "b2"], ["a3", "b3"]]
_MML = {"estimator": "MML"}

KINDS = {
    **{
        name: Kind(_TWO, TESTS, _X, {"estimator": name}) for name in ("ML", "MLR", "MLM", "GLS", "WLS", "ULS")
    },
    "WLSMV": Kind(_TWO.replace("x", "o"), TESTS, _O, {"estimator": "WLSMV", "ordered": _O}),
    "data()": Kind(_CURVE, PANEL, ["y1", "y2"], call=semkit.growth),
    "MML": Kind("f =~ o4 + p*o5 + q*o6 + o1", TESTS, ["o4", "o5"], _MML | {"ordered": ["o1", *_O[3:]]}),
    "product": Kind("f =~ x4 + p*x5 + q*x6; x1 ~ f + age + f:age; f ~ age", TESTS, ["x4", "x5"]),
    "mixture": Kind("f =~ x4 + p*x5 + q*x6", _APART, ["x4", "x5"], {"classes": 2, "starts": 1}),
    "LCA": Kind(
        "", STATES, ["a1", "b1"], {"classes": 2, "starts": 1}, partial(semkit.lca, items=["a1", "b1", "c1"])
    ),
    "Markov": Kind(
        "", STATES, ["a1", "b1"], {"starts": 1}, partial(semkit.latent_markov, waves=_WAVES, states=2)
    ),
    "two-level": Kind(_LEVELS, PUPILS, ["y1", "y2"], {"cluster": "school"}),
    "ESEM": Kind(f"{_BLOCK}; h =~ x7 + p*x8 + q*x9; h ~ f + g", TESTS, _X),
}


def _same(fit, other, column="est", tolerance=2e-3):
    assert_allclose(fit.estimates()[column], other.estimates()[column], rtol=tolerance, atol=tolerance)


def _value(fit, label):
    return fit.estimates().query("label == @label")["est"].iloc[0]


def _groups(kind):
    kind = kind.unlabelled
    table = kind.fit(group="half").estimates()
    label = table["group"].iloc[-1]
    alone = kind.fit(kind.data[kind.data["half"] == label]).estimates()
    both = table[table["group"] == label].merge(alone, on=KEY + ["level"] * ("level" in table))
    assert len(both) == len(alone)
    assert_allclose(both["est_x"], both["est_y"], rtol=5e-3, atol=5e-3)


def _frequency(kind):
    fit = kind.fit(frequency="times")
    assert fit.nobs == kind.data["times"].sum()
    _same(fit, kind.repeated)
    _same(fit, kind.repeated, "se")


def _weights(kind):
    fit = kind.fit(sampling_weights="times")
    assert fit.nobs == len(kind.data)
    if "logl" in fit.fit_measures():
        _same(fit, kind.repeated)
    else:  # The weight matrix of least squares is another under sampling weights.
        weighted, repeated, plain = (each.estimates()["est"] for each in (fit, kind.repeated, kind.base))
        assert np.linalg.norm(weighted - repeated) < np.linalg.norm(weighted - plain)


def _clusters(kind):
    if "cluster" in kind.options:
        assert kind.base.fit_measures()["nclusters"] == kind.data["school"].nunique()
        return
    # Two copies of each row in one cluster say no more than the row.
    once = kind.data.assign(person=range(len(kind.data)))
    fits = (kind.fit(data, cluster="person") for data in (once, pd.concat([once, once], ignore_index=True)))
    _same(*fits, "se", 2e-2)


def _equality(kind):
    assert_allclose(_value(kind.tighter, "p"), _value(kind.tighter, "q"))


def _nonlinear(kind):
    fit = kind.fit(more="p == q^3")
    assert_allclose(_value(fit, "p"), _value(fit, "q") ** 3, atol=1e-6)


def _inequality(kind):
    bound = round(_value(kind.base, "p") + 0.05, 3) if kind.model else 0
    assert_allclose(_value(kind.fit(more=f"p > {bound}"), "p"), bound, atol=1e-6)


def _definition(kind):
    table = kind.fit(more="twice := 2*p").estimates().set_index("label")[["est", "se"]]
    assert_allclose(table.loc[["twice"]].iloc[0], 2 * table.loc[["p"]].iloc[0])


def _with_gaps(kind):
    name = kind.items[0]
    return kind.data.assign(**{name: kind.data[name].mask(kind.data.index % 7 == 0)})


def _missing(kind):
    fit = kind.fit(_with_gaps(kind))
    assert fit.nobs == len(kind.data)
    assert np.isfinite(fit.estimates()["est"]).all()


def _listwise(kind):
    data = _with_gaps(kind)
    _same(kind.fit(data, missing="listwise"), kind.fit(data.dropna(subset=kind.items[0])))


def _auxiliary(kind):
    data = _with_gaps(kind).assign(extra=kind.data[kind.items[0]] + kind.data["extra"])
    fits = kind.fit(data, aux="extra"), kind.fit(data)
    both = pd.merge(*(fit.estimates() for fit in fits), on=KEY)
    assert not np.allclose(both["est_x"], both["est_y"], atol=1e-3)


def _summaries(kind):
    numbers = kind.data.select_dtypes("number")
    _same(kind.fit(sample_cov=numbers.cov(), sample_nobs=len(numbers)), kind.base)


def _changes(**options):
    """An option that is accepted must show in the result."""

    def check(kind):
        fit = kind.fit(**options)
        if any(f"{name} names" in text for name in options for text in fit.problems):
            raise NotApplicable  # The model has nothing to apply it to, and says so.
        table, base = fit.estimates(), kind.base.estimates()
        shown = ["est", "se"]
        assert len(table) != len(base) or not np.allclose(table[shown], base[shown], 1e-5, equal_nan=True)

    return check


def _kept(**options):
    """For an option that steers the search, and leaves a clear maximum as it is."""

    def check(kind):
        fit = kind.fit(**({"starts": 3} if "starts" in kind.options else {}) | options)
        assert "Random starts" in str(fit.summary())
        assert all(getattr(fit.options, name) == value for name, value in options.items())

    return check


def _or_ordinal(check):
    """For an option that needs ordinal items. Without any it must be refused, and not ignored."""

    def either(kind):
        try:
            check(kind)
        except semkit.OptionError:
            check(kind.ordinal)

    return either


def _family(kind):
    name = kind.items[1]
    if isinstance(ordered := kind.options.get("ordered"), list):
        kind = replace(kind, options=kind.options | {"ordered": [x for x in ordered if x != name]})
    counts = kind.data.assign(**{name: kind.data[name].abs().round()})
    assert "Poisson" in kind.fit(counts, family={name: "poisson"}).methods()


def _points(kind):
    assert re.search(r"Points on an axis +7\n", str(kind.fit(integration_points=7).summary()))


def _ordered(kind):
    assert "|" in set(kind.ordinal.base.estimates()["op"])


def _classes(kind):
    apart, more = kind.data.assign(extra=kind.data["extra"] + 6 * (kind.data.index % 2)), "extra ~ 1"
    fit = (
        kind.base
        if "classes" in kind.options
        else kind.fit(apart, more * bool(kind.model), classes=2, starts=1)
    )
    assert_allclose(fit.class_shares().sum(), 1)
    assert len(fit.class_shares()) == 2


def _exploratory(kind):
    fit = kind.fit(rotation="varimax")
    assert fit.factor_correlations().loc["f", "g"] == 0


def _iterations(kind):
    try:
        kind.fit(max_iter=1)
    except semkit.ConvergenceError:
        return
    raise AssertionError("One iteration was enough.")


OPTIONS = {
    "`group=`": _groups,
    "`frequency=`": _frequency,
    "`sampling_weights=`": _weights,
    "`cluster=`": _clusters,
    "`p == q`": _equality,
    "`p == q^3`": _nonlinear,
    "`p > 1`": _inequality,
    "`:=`": _definition,
    "missing values": _missing,
    "`missing='listwise'`": _listwise,
    "`aux=`": _auxiliary,
    "`sample_cov=`": _summaries,
    "a Dask frame": lambda kind: _same(kind.fit(dd.from_pandas(kind.data, npartitions=2)), kind.base),
    "a Polars frame": lambda kind: _same(kind.fit(pl.from_pandas(kind.data)), kind.base),
    "`ordered=`": _ordered,
    "`family=`": _family,
    "`link='probit'`": _or_ordinal(_changes(link="probit")),
    "`integration_points=`": _or_ordinal(_points),
    "`parameterization='theta'`": _or_ordinal(_changes(parameterization="theta")),
    "`classes=`": _classes,
    "`class_free=`": _changes(class_free=["means", "residuals"]),
    "`starts=`": _kept(starts=2),
    "`seed=`": _kept(seed=3),
    "`rotation=`": _exploratory,
    "`rotation_args=`": _changes(rotation_args={"orthogonal": True}),
    "`group_equal=`, no groups": _changes(group_equal="loadings"),
    "`group_label=`, no groups": _changes(group_label=[1, 2]),
    "`likelihood='wishart'`": _changes(likelihood="wishart"),
    "`information='first.order'`": _changes(information="first.order"),
    "`se='none'`": _changes(se="none"),
    "`max_iter=`": _iterations,
}


def _numbers(result):
    """Some numbers must be there, and none infinite."""
    if isinstance(result, pd.Series | pd.DataFrame):
        result = pd.DataFrame(result).select_dtypes("number")
    values = np.asarray(result, float)
    assert np.isfinite(values).any()
    assert not np.isinf(values).any()


def _block(fit):
    table = fit.estimates()
    return {name: 1 for name in ("level", "latent_class") if name in table}


def _plain(name, *arguments, part=lambda result: result):
    return lambda kind: _numbers(part(getattr(kind.base, name)(*arguments)))


def _by_block(name, part=lambda result: result):
    return lambda kind: _numbers(part(getattr(kind.base, name)(**_block(kind.base))))


def _text(show):
    def check(kind):
        text = show(kind.base)
        assert len(text) > 100
        assert " nan" not in text
        assert "None" not in text

    return check


def _report(fit):
    # The figures are made but not rendered, which would take most of the time.
    unrendered = patch("semkit.publishing.figures.rendered", lambda draw, _: repr(draw()).encode())
    with tempfile.TemporaryDirectory() as folder, unrendered:
        fit.report(path := Path(folder) / "report.html")
        return path.read_text().partition("<h1>")[2]


def _saved(kind):
    with tempfile.TemporaryDirectory() as folder:
        kind.base.save(path := Path(folder) / "fit.json")
        pd.testing.assert_frame_equal(semkit.load(path).estimates(), kind.base.estimates())


def _figure(name):
    def check(kind):
        assert (
            getattr(kind.base, name)(**{} if name == "plot_profiles" else _block(kind.base))
            .axes[0]
            .has_data()
        )

    return check


def _trajectories(kind):
    fit = kind.base if "~1" in set(kind.base.estimates()["op"]) else kind.fit(meanstructure=True)
    assert fit.plot_trajectories(kind.items[:2], individuals=2).axes[0].has_data()


def _wald(kind):
    if not kind.model:
        raise NotApplicable
    test = kind.base.wald("p == 0")
    assert_allclose(test.statistic, kind.base.estimates().query("label == 'p'")["z"].iloc[0] ** 2)


def _near(statistic, wald):
    """The three tests of one hypothesis agree in large samples."""
    assert 0.5 < (statistic + 0.5) / (wald.statistic + 0.5) < 2


def _score_test(kind):
    if not kind.model:
        assert kind.predicted.score_test("b1 ~ noise").df == 2
        return
    test = kind.tighter.score_test()
    assert test.df == 1 or kind is KINDS["mixture"]  # Its classes share parameters too.
    _near(test.table.set_index("constraint")["statistic"]["p == q"], kind.base.wald("p == q"))


def _compare(kind):
    if kind is KINDS["LCA"]:  # Between numbers of classes there are criteria, but no test.
        table = semkit.compare(kind.base, kind.fit(classes=1))
        assert table["pvalue"].isna().all()
        assert table["bic"].is_monotonic_increasing
        return
    step = semkit.compare(kind.base, kind.tighter if kind.model else kind.fit(stationary=False)).iloc[1]
    assert 0 < step["pvalue"] <= 1
    if kind.model:
        assert step["df_diff"] == 1
        _near(step["chisq_diff"], kind.base.wald("p == q"))


def _bootstrap(kind):
    table, own = kind.base.bootstrap(6, seed=1).estimates(), kind.base.estimates()
    free = own["se"] > 0
    assert 0.5 < (table["se"] / own["se"])[free].median() < 2
    assert ((table["ci_lower"] + table["ci_upper"]) / 2 - own["est"]).div(own["se"])[free].abs().median() < 1


def _pool(kind):
    pooled = semkit.pool([kind.base, kind.base])
    assert_allclose(pooled.estimates()[["est", "se"]], kind.base.estimates()[["est", "se"]], atol=1e-5)
    assert str(pooled.summary())
    assert str(semkit.table(pooled))


def _invariance(kind):
    kind = kind.unlabelled
    if not kind.model:
        raise NotApplicable
    # The ladder has the defaults of cfa(), so a curve states its means.
    means = "; i + s ~ 1; y1 + y2 + y3 ~ 0*1" if kind.call is semkit.growth else ""
    ladder = semkit.invariance(kind.model + means, kind.data, group="half", **kind.options)
    tested = ladder.table[ladder.table["df_diff"] > 0]
    assert len(tested)
    assert tested["pvalue"].between(0, 1).all()
    assert str(ladder.summary())
    assert str(semkit.table(ladder))


def _residuals(kind):
    level = {name: 1 for name in _block(kind.base) if name == "level"}
    for type in ("raw", "standardized"):
        _numbers(kind.base.residuals(type, **level).cov)


def _simulate(kind):
    rows = semkit.simulate(kind.base, 3000, seed=1)
    for name in kind.items:
        drawn, seen = rows[name].astype(float), kind.data[name]
        mean, sd = seen.mean(), seen.std()
        if kind is KINDS["data()"]:  # That curve misfits its first wave, and the draws follow the model.
            misfit = kind.base.residuals()
            mean, sd = mean - misfit.mean[name], np.sqrt(sd**2 - misfit.cov.loc[name, name])
        assert abs(drawn.mean() - mean) < 0.15 * sd
        assert 0.85 < drawn.std() / sd < 1.15


def _power(kind):
    with patch("semkit.planning._IDEAL_ROWS", 1000):  # For speed; the figures are tested elsewhere.
        _numbers(semkit.power(kind.base, 600, replications=2, seed=1))


TOOLS = {
    "`summary`": _text(lambda fit: str(fit.summary())),
    **{f"`{name}`": _plain(name) for name in ("estimates", "standardized", "fit_measures", "vcov")},
    "`matrices`": _by_block(
        "matrices", lambda found: np.concatenate([x.values.ravel() for x in found.values()])
    ),
    "`implied`": _by_block("implied", lambda moments: moments.cov),
    "`residuals`": _residuals,
    **{f"`{name}`": _by_block(name) for name in ("r_squared", "coverage", "loadings", "factor_correlations")},
    **{f"`{name}`": _by_block(name) for name in ("communalities", "reliability", "htmt")},
    "`scores`": _plain("scores"),
    "`modification_indices`": lambda kind: _numbers(kind.predicted.modification_indices()),
    "`effects`": lambda kind: _numbers(kind.moderated.effects()),
    "`predict`": lambda kind: _numbers(kind.base.predict(outcomes=kind.items[0])),
    "`score_test`": _score_test,
    "`wald`": _wald,
    "`simple_slopes`": lambda kind: _numbers(
        kind.moderated.simple_slopes(kind.items[1], "extra", "noise", **_block(kind.base)).table
    ),
    "`bootstrap`": _bootstrap,
    "`bollen_stine`": _plain("bollen_stine", 8, 1, part=lambda test: test.draws),
    "`diagram`": _text(lambda fit: fit.diagram().dot()),
    "`plot_trajectories`": _trajectories,
    "`table`": _text(lambda fit: "".join(str(fit.table(x)) for x in ("estimates", "standardized", "fit"))),
    "`methods`": _text(lambda fit: fit.methods()),
    "`report`": _text(_report),
    "`save`": _saved,
    **{f"`{name}`": _by_block(name) for name in ("items", "item_fit", "local_dependence")},
    "`information`": _by_block("information", lambda curves: curves.items),
    **{f"`{name}`": _by_block(name) for name in ("category_curves", "marginal_reliability")},
    "`ratios`": lambda kind: _numbers(kind.moderated.ratios()),
    "`m2`": _plain("m2"),
    **{f"`{name}`": _figure(name) for name in ("plot_categories", "plot_information", "plot_profiles")},
    **{
        f"`{name}`": _plain(name)
        for name in ("class_shares", "posterior", "classify", "classification_table")
    },
    **{f"`{name}`": _plain(name) for name in ("item_probabilities", "bivariate_residuals")},
    "`pattern_test`": _text(lambda fit: repr(fit.pattern_test())),
    "`class_covariates`": _text(lambda fit: repr(fit.class_covariates(["extra"]))),
    "`class_outcomes`": _text(lambda fit: repr(fit.class_outcomes(["extra"]))),
    **{f"`{name}`": _plain(name) for name in ("transitions", "initial_probabilities", "state_shares")},
    **{f"`{name}`": _plain(name) for name in ("most_probable_paths", "icc", "fit_by_level")},
    "`semkit.compare`": _compare,
    "`semkit.pool`": _pool,
    "`semkit.invariance`": _invariance,
    "`semkit.simulate`": _simulate,
    "`semkit.power`": _power,
    "`semkit.table`": _text(lambda fit: str(semkit.table({"one": fit, "two": fit}))),
}


def outcome(kind, check):
    """Return 'yes', 'no' or 'n/a'. Any other end, such as a failure to converge, is a fault and is raised."""
    try:
        with warnings.catch_warnings(action="ignore", category=semkit.SemkitWarning):
            check(kind)
    except NotApplicable:
        return "n/a"
    except semkit.OptionError, semkit.ModelError, semkit.DataError:
        return "no"
    return "yes"


def markdown(checks):
    lines = [["", *KINDS], ["---"] * (1 + len(KINDS))]
    lines += [[name, *(outcome(kind, check) for kind in KINDS.values())] for name, check in checks.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    print(markdown(OPTIONS), markdown(TOOLS), sep="\n\n")
