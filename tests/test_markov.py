"""Latent Markov models, against depmixS4 and against a likelihood that is summed over all paths."""

import json
import re
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pattern_tables import by_name, chain
from scipy import optimize, special, stats

import semkit
from semkit.markov import objective

HERE = Path(__file__).parent
DEPMIX = json.loads((HERE / "reference" / "markov" / "depmix.json").read_text())
ABC = [[f"{item}{t}" for item in "abc"] for t in range(1, 5)]
FAMILY = {"o": "ordinal", "k": "poisson", "y": "normal"}
START = np.array([0.5, 0.3, 0.2])
MOVES = np.array(
    [
        [[0.7, 0.2, 0.1], [0.15, 0.7, 0.15], [0.1, 0.2, 0.7]],
        [[0.3, 0.5, 0.2], [0.1, 0.5, 0.4], [0.4, 0.2, 0.4]],
    ]
)


def drawn(random, chances):
    return (random.random((len(chances), 1)) > chances.cumsum(1)).sum(1)


def simulated(n, seed, moves=MOVES, start=START, slope=0.0, gaps=0.0):
    """A nominal, an ordinal, a count and a normal item. `slope` is that of x on the logit of state 2."""
    random = np.random.default_rng(seed)
    data = {"x": random.normal(2, 1, n), "z": random.integers(0, 2, n)}
    tilt = np.exp(slope * (data["x"][:, None] - 2) * (np.arange(len(start)) == 1))
    chances = np.tile(start, (n, 1))
    for t in range(1, len(moves) + 2):
        state = drawn(random, chances * tilt / (chances * tilt).sum(1, keepdims=True))
        wave = {
            "u": drawn(random, (0.15 + 0.55 * np.eye(3))[state]),
            "o": np.digitize(1.5 * state + random.logistic(size=n), [0.5, 2.0]),
            "k": random.poisson(1.0 + 2 * state),
            "y": random.normal(10 + 2.5 * state, 1 + 0.1 * state),
        }
        absent = random.random(n) < gaps
        data |= {f"{y}{t}": np.where(absent | (random.random(n) < gaps), np.nan, v) for y, v in wave.items()}
        chances = moves[(t - 1) % len(moves)][state]
    return pd.DataFrame(data)


def fitted(data, states, waves=3, items="uoky", **options):
    columns = {y: [f"{y}{t + 1}" for t in range(waves)] for y in items}
    family = {y: kind for y, kind in FAMILY.items() if y in items}
    return semkit.latent_markov(data, waves=columns, states=states, family=family, **{"starts": 8} | options)


class AllPaths:
    """The likelihood by its definition, as a function of the fit's distinct parameters."""

    def __init__(self, fit, data, waves=3):
        table = fit.estimates()
        table = table[~table["lhs"].isin(["x", "z"]) & (table["se"] > 0)]
        self.theta, first, at = np.unique(table["est"], return_index=True, return_inverse=True)
        self.se = table["se"].to_numpy()[first]
        self.at = dict(
            zip(
                zip(table["lhs"], table["op"], table["rhs"], table["latent_class"] - 1, strict=True),
                at,
                strict=True,
            )
        )
        self.columns = {name: column.to_numpy() for name, column in data.items()}
        given = np.array([[data[f"{item}{t + 1}"] for t in range(waves)] for item in "uoky"])
        self.filled, self.seen = np.nan_to_num(given), ~np.isnan(given)
        self.factorials = special.gammaln(self.filled[2] + 1)
        self.states = table["latent_class"].max()
        self.n = len(data) if any(key[1] == "~" for key in self.at) else 1
        self.paths = np.array(list(product(range(self.states), repeat=waves)))

    def logits(self, theta, name, state, labels):
        """Log-probabilities of a nominal variable, (categories, n or 1)."""
        lines = np.zeros((len(labels) + 1, self.n))
        for (lhs, _, rhs, block), i in self.at.items():
            for k, label in enumerate(labels):
                if block == state and lhs == f"{name}[{label}]":
                    lines[k + 1] += theta[i] * (self.columns[rhs] if rhs else 1)
        return lines - np.log(np.exp(lines).sum(0))

    def moves(self, theta, t):
        name = "next" if ("next[2]", "~1", "", 0) in self.at else f"wave{t + 1}"
        return np.array([self.logits(theta, name, i, range(2, self.states + 1)) for i in range(self.states)])

    def answers(self, theta, state):
        """(waves, n)"""

        def value(*key):
            return theta[self.at[*key, state]]

        u, o, k, y = self.filled
        below = special.expit([-np.inf, value("o", "|", "t1"), value("o", "|", "t2"), np.inf])
        rate, mean, variance = np.exp(value("k", "~1", "")), value("y", "~1", ""), value("y", "~~", "y")
        logs = [
            self.logits(theta, "u", state, (1, 2))[u.astype(int), 0],
            np.log(np.diff(below))[o.astype(int)],
            k * np.log(rate) - rate - self.factorials,
            -0.5 * ((y - mean) ** 2 / variance + np.log(2 * np.pi * variance)),
        ]
        return (self.seen * logs).sum(0)

    def joint(self, theta):
        """The log-probability of each path with each person's answers, (paths, n)."""
        paths, answers = self.paths.T, np.array([self.answers(theta, state) for state in range(self.states)])
        total = self.logits(theta, "class", 0, range(2, self.states + 1))[paths[0]]
        for t, states in enumerate(paths):
            total = total + answers[states, t] + (self.moves(theta, t)[paths[t - 1], states] if t else 0)
        return total

    def loglik(self, theta):
        return np.log(np.exp(self.joint(theta)).sum(0))

    def jacobian(self, function, theta):
        steps = 1e-3 * np.diag(self.se)
        return np.array([(function(theta + h) - function(theta - h)) / (2 * h.sum()) for h in steps])

    def information(self, weights):
        steps, size = 2e-3 * np.diag(self.se), len(self.se)
        result = np.zeros((size, size))

        def bend(h):
            return -weights @ (self.loglik(self.theta + h) + self.loglik(self.theta - h) - 2 * centre)

        centre = self.loglik(self.theta)
        own = [bend(h) for h in steps]
        for i, j in zip(*np.triu_indices(size), strict=True):
            both = bend(steps[i] + steps[j]) - own[i] - own[j]
            result[i, j] = result[j, i] = both / (2 * steps[i, i] * steps[j, j])
        return result


@pytest.fixture(scope="module")
def panel():
    return pd.read_csv(HERE / "data" / "panel_states.csv")


@pytest.fixture(scope="module")
def plain(panel):
    return semkit.latent_markov(panel, waves=ABC, states=2)


@pytest.fixture(scope="module")
def by_wave():
    data = simulated(500, 1, gaps=0.1)
    data = data.dropna(subset=data.columns[2:], how="all")
    fit = fitted(data, 3, stationary=False, variances="varying")
    return data, fit, AllPaths(fit, data)


@pytest.fixture(scope="module")
def mixed():
    data = pd.read_csv(HERE / "data" / "panel_mixed.csv")
    return data, fitted(data, 2, items="uky", covariates="x", stationary=False, variances="varying")


def test_covariates_gaps_and_transitions_by_wave_match_depmix(mixed):
    (data, fit), expected = mixed, DEPMIX["by_wave"]

    assert fit.fit_measures()["logl"] == pytest.approx(expected["logl"], abs=1e-4)
    assert fit.fit_measures()["npar"] == expected["npar"]
    np.testing.assert_allclose(fit.transitions(at={"x": data["x"][0]}), expected["transitions"], atol=1e-3)


def test_a_covariate_far_from_zero_costs_no_starts(mixed):
    data, expected = mixed[0].assign(x=10 * mixed[0]["x"] + 1980), DEPMIX["by_wave"]["logl"]
    fit = fitted(data, 2, items="uky", covariates="x", stationary=False, variances="varying")

    assert fit.fit_measures()["logl"] == pytest.approx(expected, abs=1e-4)
    assert re.search(r"Random starts +8\n", fit.summary())


def test_matches_depmix(plain):
    expected = DEPMIX["plain"]

    assert plain.fit_measures()["logl"] == pytest.approx(expected["logl"], abs=1e-4)
    assert (plain.fit_measures()["npar"], plain.nobs) == (expected["npar"], 400)
    np.testing.assert_allclose(plain.transitions(), expected["transitions"], atol=1e-4)


def test_transitions_by_wave_maximise_the_sum_over_paths(by_wave):
    _, fit, brute = by_wave
    moves = [np.exp(brute.moves(brute.theta, t)[..., 0]) for t in (1, 2)]

    assert fit.fit_measures()["npar"] == len(brute.theta) == 2 + 12 + 3 * 7
    assert fit.fit_measures()["logl"] == pytest.approx(brute.loglik(brute.theta).sum(), abs=1e-7)
    assert np.abs(brute.jacobian(brute.loglik, brute.theta).sum(1) * brute.se).max() < 2e-3
    np.testing.assert_allclose(fit.transitions(), np.vstack(moves), atol=1e-12)
    assert fit.transitions().index.tolist() == list(product((2, 3), (1, 2, 3)))


def test_errors_match_finite_differences(by_wave):
    data, fit, brute = by_wave
    cov = np.linalg.inv(brute.information(np.ones(len(data))))
    slopes = brute.jacobian(
        lambda theta: np.exp([brute.moves(theta, t)[..., 0] for t in (1, 2)]).ravel(), brute.theta
    )

    np.testing.assert_allclose(brute.se, np.sqrt(cov.diagonal()), rtol=1e-4)
    np.testing.assert_allclose(
        fit.transitions(se=True)["se"], np.sqrt((slopes.T @ cov @ slopes).diagonal()), rtol=1e-4
    )


def test_posterior_paths_and_entropy_match_the_sum_over_paths(by_wave):
    data, fit, brute = by_wave
    chances = special.softmax(brute.joint(brute.theta), 0)
    expected = np.einsum("pn,ptc->ntc", chances, np.eye(3)[brute.paths])

    np.testing.assert_allclose(fit.posterior(), expected.reshape(-1, 3), atol=1e-10)
    np.testing.assert_allclose(fit.state_shares(), expected.mean(0), atol=1e-10)
    np.testing.assert_allclose(fit.initial_probabilities()["probability"], expected.mean(0)[0], atol=1e-4)
    np.testing.assert_array_equal(fit.most_probable_paths().astype(int), 1 + brute.paths[chances.argmax(0)])
    assert fit.fit_measures()["entropy"] == pytest.approx(
        1 - special.entr(chances).sum() / len(data) / np.log(27)
    )


@pytest.mark.parametrize(
    "design", [{"cluster": "school", "stationary": False}, {}], ids=["clusters", "weights"]
)
def test_covariates_and_sandwich_match_the_sum_over_paths(design):
    moves = np.array([[[0.7, 0.3], [0.3, 0.7]]] * 2)
    data = simulated(400, 2, moves, np.array([0.3, 0.7]), slope=0.7, gaps=0.05)
    random = np.random.default_rng(0)
    data = data.assign(w=random.uniform(0.5, 2, 400), school=random.integers(0, 40, 400))
    fit = fitted(
        data, 2, covariates={"initial": ["x", "z"], "transitions": "x"}, sampling_weights="w", **design
    )
    brute, weights = AllPaths(fit, data), (data["w"] / data["w"].mean()).to_numpy()
    scores = pd.DataFrame((brute.jacobian(brute.loglik, brute.theta) * weights).T)
    totals = (scores.groupby(data["school"]).sum() * np.sqrt(40 / 39) if design else scores).to_numpy()
    bread = np.linalg.inv(brute.information(weights))

    assert fit.fit_measures()["npar"] == len(brute.theta) == 13 + 3 + (8 if design else 4)
    assert fit.fit_measures()["logl"] == pytest.approx(brute.loglik(brute.theta) @ weights, abs=1e-7)
    assert np.abs(scores.sum() * brute.se).max() < 2e-3
    np.testing.assert_allclose(brute.se, np.sqrt((bread @ totals.T @ totals @ bread).diagonal()), rtol=1e-4)
    np.testing.assert_allclose(
        fit.transitions(at={"x": data["x"][0]})[-2:], np.exp(brute.moves(brute.theta, 2)[..., 0])
    )


def test_recovers_simulated_parameters_from_thinned_starts(monkeypatch):
    monkeypatch.setattr("semkit.mixture.screening._MOST_ROWS", 3000)
    fit = fitted(simulated(4000, 3, gaps=0.1), 3, stationary=False, variances="varying")
    moves, start = fit.transitions(se=True), fit.initial_probabilities()
    items = fit.item_probabilities().query("item == 'u'")

    assert moves["se"].max() < 0.03
    for table, truth in ((moves, MOVES), (start, START), (items, 0.15 + 0.55 * np.eye(3))):
        assert (np.abs(table["probability"] - truth.ravel()) < 3.5 * table["se"]).all()


@pytest.mark.parametrize("seed", range(3))
def test_seed_row_order_and_chunks_change_nothing(by_wave, seed, monkeypatch):
    data, fit, _ = by_wave
    monkeypatch.setattr(objective, "_CHUNK", 2**12)
    other = fitted(
        data.sample(frac=1, random_state=seed), 3, stationary=False, variances="varying", seed=seed + 1
    )

    assert other.state_shares().loc[1].is_monotonic_decreasing
    np.testing.assert_allclose(other.estimates()[["est", "se"]], fit.estimates()[["est", "se"]], atol=1e-3)


def test_frequencies_and_text_are_the_same_data(panel):
    counted = panel.replace({1: "a", 2: "b", 3: "c"}).value_counts().reset_index()
    fit = semkit.latent_markov(counted, waves=ABC, states=2, frequency="count", se="robust")
    whole = semkit.latent_markov(panel, waves=ABC, states=2, se="robust")

    pd.testing.assert_series_equal(fit.fit_measures(), whole.fit_measures(), rtol=1e-4)
    np.testing.assert_allclose(fit.transitions(se=True), whole.transitions(se=True), atol=1e-4)


def test_one_state_is_independence(panel):
    fit = semkit.latent_markov(panel.assign(x=range(400)), waves=ABC, states=1, covariates="x")
    counts = [panel.filter(like=item).stack().value_counts() for item in "abc"]

    assert fit.fit_measures()["logl"] == pytest.approx(sum(n @ np.log(n / n.sum()) for n in counts))
    assert fit.transitions().to_numpy().tolist() == [[1]]
    assert fit.most_probable_paths().shape == (400, 4)
    assert "States" in fit.summary()


def test_long_chains_do_not_underflow():
    moves = np.array([[[0.9, 0.1], [0.2, 0.8]]] * 499)
    fit = fitted(simulated(5, 4, moves, np.array([0.9, 0.1])), 2, 500, "y", starts=2)
    table = fit.transitions(se=True)

    assert fit.fit_measures()["logl"] / 5 < -709
    assert (np.abs(table["probability"] - moves[0].ravel()) < 3.5 * table["se"]).all()


def test_a_move_that_never_happens_is_named():
    data = simulated(300, 5, np.array([[[0.7, 0.3], [0.0, 1.0]]] * 2), np.array([0.8, 0.2]))
    data[["y1", "y2", "y3"]] = np.sort(data[["y1", "y2", "y3"]], 1)
    fit = fitted(data, 2, items="y")

    assert fit.transitions().loc[2, 1] < 1e-6
    assert len(fit.problems) == 1
    assert "moving from state 2 to 1" in fit.problems[0]
    assert fit.transitions(se=True)["se"][0] > 0.01


def test_a_boundary_that_is_approached_slowly_is_no_lack_of_identification(plain, panel):
    fit = semkit.latent_markov(panel, waves=ABC, states=3)

    assert fit.fit_measures()["logl"] > plain.fit_measures()["logl"]
    assert any("c1 in class 3" in problem for problem in fit.problems)


def test_new_rows(plain, panel):
    new = panel.iloc[[7, 3, 3]].astype(float).set_axis(["p", "q", "none"])
    new.loc["none"] = np.nan
    posterior, start = plain.posterior(new), plain.initial_probabilities()["probability"]

    np.testing.assert_allclose(posterior.loc["p"], plain.posterior().loc[7])
    np.testing.assert_allclose(posterior.loc["none", 2], start.to_numpy() @ plain.transitions().to_numpy())
    np.testing.assert_allclose(plain.posterior(new[:1]), posterior[:4])
    assert plain.classify(new).unstack().shape == plain.most_probable_paths(new).shape == (3, 4)
    with pytest.raises(semkit.DataError, match="b3 is 9"):
        plain.posterior(new.assign(b3=9))


def test_missing_rows_waves_and_covariates(panel):
    data = panel.assign(x=np.arange(400) % 3.0).astype(float)
    data.loc[0, panel.columns], data.loc[1, "a2"], data.loc[2, "x"] = np.nan, np.nan, np.nan
    listwise = semkit.latent_markov(data, waves=ABC, states=2, covariates="x", missing="listwise", starts=4)
    ranked = panel.astype(pd.CategoricalDtype([3, 2, 1], ordered=True)).assign(
        **dict.fromkeys(ABC[0], np.nan)
    )
    unasked = semkit.latent_markov(ranked, waves=[ABC[1], ABC[0], *ABC[2:]], states=2, ordered=True, starts=4)

    assert listwise.nobs == 397
    assert listwise.most_probable_paths().isna().any(axis=1).to_numpy().nonzero()[0].tolist() == [2]
    assert semkit.latent_markov(data, waves=ABC, states=2, starts=4).nobs == 399
    assert unasked.item_probabilities().query("item == 'c2'")["category"].tolist() == [3, 2, 1] * 2
    with pytest.raises(semkit.DataError, match=r"missing in x \(1\)"):
        semkit.latent_markov(data, waves=ABC, states=2, covariates="x")


def test_summary_and_report(plain, tmp_path):
    plain.report(tmp_path / "report.html")

    assert "0.835 (0.016)" in plain.summary()
    assert "Reached the best" in plain.summary()
    assert "2 states was fitted to 3 items at 4 waves" in plain.methods()
    assert "model was used for a1, b1 and c1." in plain.methods()
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Transition probabilities" in page
    assert 'alt="Profiles of the States"' in page


def test_summary_speaks_of_states_and_moves(mixed):
    fit = mixed[1]
    text, slope = fit.summary(), fit.estimates().query("lhs == 'wave3[2]' and op == '~'")["est"].iloc[1]

    assert re.search(rf"wave 2 to 3, as logits(.*\n){{5}} +From state 2 to 2\n.*\n +x +{slope:.3f} ", text)
    assert "k (log rate)" in text
    assert not re.search(r"Class|wave3\[|R-square", text)


def test_ratios_list_the_membership_once(mixed):
    data, chain = mixed
    classes = semkit.lpa(data, items="y1", covariates="x", classes=2, starts=4)

    for fit in (chain, classes):
        slope = fit.estimates().query("lhs == 'class[2]' and op == '~'")["est"].iloc[0]
        membership = fit.ratios().query("lhs == 'class[2]'")
        assert membership["ratio"].tolist() == pytest.approx([np.exp(slope)])
        assert membership["latent_class"].isna().all()
    assert chain.ratios().query("lhs == 'wave2[2]'")["latent_class"].tolist() == [1, 2]


def test_profiles_show_each_state_s_means_and_rates(mixed):
    fit = mixed[1]
    own = fit.estimates().query("op == '~1' and latent_class == 2").set_index("lhs")
    rates, means, *_ = fit.plot_profiles().axes

    np.testing.assert_allclose(rates.lines[1].get_ydata(), np.exp(own["est"]["k"]))
    np.testing.assert_allclose(
        means.collections[1].get_segments()[0][:, 1], own.loc["y", ["ci_lower", "ci_upper"]].astype(float)
    )


@pytest.mark.parametrize("has_gaps", [False, True])
def test_pattern_test_matches_the_table_of_all_answers(panel, has_gaps):
    data = panel[["a1", "a2", "a3", "a4"]].astype(float)
    data.loc[(data.index % 4 == 0) & has_gaps, "a3"] = np.nan
    fit = semkit.latent_markov(data, waves=list(data), states=2, starts=8)
    cells, values = 1 + np.indices((2,) * 4).reshape(4, -1).T, data.to_numpy()[:, None]
    answers = fit.item_probabilities()["probability"].to_numpy().reshape(2, 2).T[cells - 1]
    forward = fit.initial_probabilities()["probability"].to_numpy() * answers[:, 0]
    for t in (1, 2, 3):
        forward = forward @ fit.transitions().to_numpy() * answers[:, t]
    fits = ((values == cells) | np.isnan(values)).all(-1)
    best = optimize.minimize(lambda logits: -np.log(fits @ special.softmax(logits)).sum(), np.zeros(16))

    test = fit.pattern_test()

    assert test.g2.statistic == pytest.approx(2 * (-best.fun - np.log(fits @ forward.sum(1)).sum()), abs=1e-3)
    assert test.g2.df == 15 - 5
    assert "Fit to the pattern frequencies" in fit.summary()
    if not has_gaps:
        assert fit.fit_measures()["x2"] == pytest.approx(
            stats.chisquare(fits.sum(0), 400 * forward.sum(1))[0]
        )


def test_bivariate_residuals_pool_the_waves(plain, panel):
    chances = plain.item_probabilities().set_index("item")["probability"]
    b, c = (chances[item].to_numpy().reshape(2, -1) for item in ("b1", "c1"))
    observed = pd.crosstab(*(panel.filter(like=item).to_numpy().ravel() for item in "bc"))
    found = plain.bivariate_residuals().set_index(["lhs", "rhs"]).loc["b1", "c1"]

    expected = b.T * plain.posterior().sum().to_numpy() @ c
    assert found["bvr"] * found["df"] == pytest.approx(stats.chisquare(observed, expected, axis=None)[0])


def test_simulated_persons_return_the_fit(mixed):
    fit = mixed[1]
    data = semkit.simulate(fit, 5000, seed=0)
    again = fitted(data, 2, items="uky", covariates="x", stationary=False, variances="varying", starts=3)
    found = again.estimates().query("se > 0")

    assert (np.abs(found["est"] - fit.estimates()["est"][found.index]) < 3.5 * found["se"]).all()


def test_a_draw_keeps_covariates_and_gaps(mixed):
    data = mixed[0].assign(n=np.arange(250) % 3)
    fit = fitted(data, 2, items="uky", covariates="x", frequency="n", starts=3)
    copies = data.loc[data.index.repeat(data["n"])].reset_index()

    draw = pd.DataFrame(fit._analysis.replay().draw(np.random.default_rng(0)))

    np.testing.assert_allclose(draw["x"], copies["x"], atol=1e-12)
    assert draw.isna().equals(copies[draw.columns].isna())


def test_numbers_of_states_are_compared(panel):
    found = semkit.compare_classes(semkit.latent_markov, panel, waves=ABC, classes=2, draws=4, starts=4)

    assert found.table.loc[2, "logl"] == pytest.approx(DEPMIX["plain"]["logl"], abs=1e-4)
    assert found.table.loc[2, ["pvalue", "failed"]].tolist() == [0.2, 0]
    assert 2 < found.draws[2].mean() < 20  # Seven more parameters
    with pytest.raises(semkit.OptionError, match="as classes="):
        semkit.compare_classes(semkit.latent_markov, panel, waves=ABC, states=2)


def test_bootstrap_resamples_persons(plain):
    found, expected = plain.bootstrap(60, seed=0).estimates(), plain.estimates().query("se > 0")

    np.testing.assert_allclose(found["se"][expected.index], expected["se"], rtol=0.35)


@pytest.mark.parametrize("method", ["class_covariates", "class_outcomes"])
def test_three_step_methods_are_refused(mixed, method):
    with pytest.raises(semkit.ModelError, match="a state at each wave"):
        getattr(mixed[1], method)("x")


@pytest.mark.parametrize(
    "method",
    [
        *(
            "matrices",
            "implied",
            "r_squared",
            "coverage",
            "diagram",
            "plot_trajectories",
            "items",
        ),
        *("scores", "effects", "reliability", "htmt"),
    ],
)
def test_methods_that_do_not_apply(plain, method):
    with pytest.raises(semkit.ModelError, match=r"latent Markov model|this kind of model"):
        getattr(plain, method)()


def test_a_later_wave_is_predicted_as_the_table_of_all_patterns_has_it():
    table = chain()
    chances = pd.DataFrame(table.patterns, columns=table.data.columns).assign(p=table.expected)
    given = ["a1", "b1", "a2", "b2", "x"]
    expected = chances.groupby(given).apply(lambda own: np.average(own["b3"], weights=own["p"]))
    rows = expected.index.to_frame(index=False)
    found = table.fit.predict(rows, se=True)

    assert list(found)[:4] == ["a3[0]", "a3[1]", "b3[0]", "b3[1]"]
    np.testing.assert_allclose(found["b3[1]"], expected, atol=1e-9)
    np.testing.assert_allclose(found["b3[1]_se"], np.sqrt(expected * (1 - expected)), atol=1e-9)
    assert table.fit.predict(rows.assign(x=np.nan)).isna().all(axis=None)
    assert table.fit.predict(rows.head(0)).shape == (0, 4)


def test_counts_and_normal_items_are_predicted_by_their_states_means():
    data = pd.read_csv(Path(__file__).parent / "data" / "panel_mixed.csv")
    waves, family = [["k1", "y1"], ["k2", "y2"], ["k3", "y3"]], {"k1": "poisson", "y1": "normal"}
    fit = semkit.latent_markov(data, waves=waves, states=2, family=family, starts=2)
    means = by_name(fit.estimates())["est"][[f"{y} ~1 @{k}" for y in ("k1", "y1") for k in (1, 2)]].to_numpy()
    shares = fit.posterior(data.assign(k2=np.nan, y2=np.nan)).to_numpy()[1::3]
    expected = shares @ np.column_stack([np.exp(means[:2]), means[2:]])

    np.testing.assert_allclose(fit.predict(outcomes=["k2", "y2"]), expected, 1e-9)


def test_other_fits_have_no_transitions(panel):
    with pytest.raises(semkit.ModelError, match="latent_markov"):
        semkit.lca(panel, items=ABC[0], classes=1).transitions()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"waves": ABC[:1]}, "at least two waves"),
        ({"waves": [["a1", "b1"], ["a2"]]}, "2 and 1 columns"),
        ({"waves": [["a1", "b1"], ["a2", "b1"]]}, "b1 more than once"),
        ({"waves": [["a1", "b1"], ["a2", "b22"]]}, "Did you mean 'b2'"),
        ({"waves": [{"a1", "b1"}, {"a2", "b2"}]}, "no order"),
        ({"waves": {"next": ["a1", "a2", "a3"]}}, "needs next as a name"),
        ({"waves": ["a1", "a2"]}, "5 free parameters for 3 free cells"),
        ({"states": 0}, "states must be"),
        ({"stationary": "no"}, "True or False"),
        ({"classes": 2}, "Pass states="),
        ({"group": "a1"}, "does not go with group="),
        ({"std_lv": True}, "does not go with std_lv="),
        ({"estimator": "WLSMV"}, "needs a likelihood"),
        ({"missing": "pairwise"}, "pairwise"),
        ({"variances": "varying"}, "needs normal"),
        ({"family": {"a2": "poisson"}}, "family= names 'a2'"),
        ({"covariates": "a2"}, "cannot also be a covariate"),
        ({"covariates": {"first": "x"}}, "'initial' and 'transitions'"),
        ({"strats": 3}, "Did you mean 'starts'"),
    ],
)
def test_bad_input(panel, given, message):
    with pytest.raises(semkit.SemkitError, match=message):
        semkit.latent_markov(panel, **{"waves": ABC, "states": 2} | given)
