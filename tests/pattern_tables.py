"""Models of binary items written out over all response patterns, where every expectation is a plain sum."""

from collections.abc import Callable
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

import semkit

DATA = Path(__file__).parent / "data"


def by_name(table):
    names = (table["lhs"] + " " + table["op"] + " " + table["rhs"]).str.strip()
    blocks = [table[kind].map(str) for kind in ("level", "latent_class", "group") if kind in table]
    return table.set_axis(names.str.cat(blocks, sep=" @") if blocks else names)


class PatternTable(NamedTuple):
    """`logliks` takes the fitted parameters, and then `absent` more that the fit holds at zero."""

    fit: semkit.Fit
    data: pd.DataFrame
    logliks: Callable
    estimates: np.ndarray
    absent: int
    given: str | None = None  # A binary covariate

    @property
    def patterns(self):
        return np.array(list(product((0, 1), repeat=self.data.shape[1])))

    @property
    def counts(self):
        return (self.patterns[:, None] == self.data.to_numpy()).all(-1).sum(1)

    @property
    def theta(self):
        return np.append(self.estimates, np.zeros(self.absent))

    @property
    def strata(self):
        """Marks the patterns that share their covariate."""
        values = self.patterns[:, -1] if self.given else np.zeros(len(self.patterns))
        return 1.0 * np.equal.outer(values, values)

    @property
    def expected(self):
        return self.strata @ self.counts * np.exp(self.logliks(self.patterns, self.theta))

    def scores(self):
        ends = [
            [self.logliks(self.patterns, self.theta + h * e) for e in np.eye(len(self.theta))]
            for h in (1e-5, -1e-5)
        ]
        return np.subtract(*ends) / 2e-5

    def index(self, number):
        scores = self.scores()[[*range(len(self.estimates)), len(self.estimates) + number]]
        gradient = scores @ self.counts
        return gradient @ np.linalg.solve(scores * self.expected @ scores.T, gradient)

    def residual(self, j, k):
        """Return the residual covariance of two columns, and its z-score."""
        pair, expected = self.patterns[:, [j, k]].T, self.expected
        raw = np.subtract(*(np.cov(pair, aweights=each, ddof=0)[0, 1] for each in (self.counts, expected)))
        terms = (pair - np.average(pair, 1, expected)[:, None]).prod(0)
        terms = terms - self.strata @ (terms * expected) / (self.strata @ expected)
        scores = self.scores()[: len(self.estimates)]
        left = terms - np.linalg.solve(scores * expected @ scores.T, scores * expected @ terms) @ scores
        return raw, terms @ self.counts / np.sqrt(left**2 @ expected)


@cache
def two_factors():
    """The absent parameter is a =~ b5."""
    data = pd.read_csv(DATA / "holzinger1939_ordinal.csv")[names := [f"b{i}" for i in range(1, 7)]]
    fit = semkit.cfa("a =~ b1 + b2 + b3; b =~ b4 + b5 + b6", data, ordered=True, estimator="MML", std_lv=True)
    points, weights = np.polynomial.hermite_e.hermegauss(61)
    z, mass = np.array(list(product(points, points))).T, np.outer(weights, weights).ravel() / (2 * np.pi)

    def logliks(patterns, theta):
        traits = np.array([z[0], theta[12] * z[0] + np.sqrt(1 - theta[12] ** 2) * z[1]])
        lines = theta[:6, None] * traits.repeat(3, 0) - theta[6:12, None]
        lines[4] += theta[13] * traits[0]
        return np.log(np.exp(patterns @ lines - np.logaddexp(0, lines).sum(0)) @ mass)

    rows = [f"{'ab'[i // 3]} =~ {y}" for i, y in enumerate(names)] + [f"{y} | t1" for y in names]
    return PatternTable(fit, data, logliks, by_name(fit.estimates())["est"][[*rows, "a ~~ b"]].to_numpy(), 1)


@cache
def chain():
    """The absent parameters are the paths from x to the move and to both items, in each state."""
    waves = [["a1", "b1"], ["a2", "b2"], ["a3", "b3"]]
    data = pd.read_csv(DATA / "panel_states.csv")[[x for wave in waves for x in wave]].dropna() - 1
    data["x"] = 1 * (np.random.default_rng(0).random(len(data)) < 0.3 + 0.2 * data["b2"])
    fit = semkit.latent_markov(data, waves=waves, states=2, covariates={"initial": "x"}, starts=3)

    def chances(logit):
        return special.expit(np.stack([-logit, logit], -1))

    def logliks(patterns, theta):
        logits = (theta[2:8] + patterns[:, -1:] * theta[8:]).reshape(-1, 3, 2)  # next, a and b, by state
        forward = chances(theta[0] + theta[1] * patterns[:, -1])
        for t in range(3):
            forward = np.einsum("ni,nij->nj", forward, chances(logits[:, 0])) if t else forward
            signs = 2 * patterns[:, 2 * t : 2 * t + 2, None] - 1
            forward = forward * special.expit(signs * logits[:, 1:]).prod(1)
        return np.log(forward.sum(1))

    rows = ["class[2] ~1 @1", "class[2] ~ x @1"]
    rows += [f"{y} ~1 @{k}" for y in ("next[2]", "a1[1]", "b1[1]") for k in (1, 2)]
    return PatternTable(fit, data, logliks, by_name(fit.estimates())["est"][rows].to_numpy(), 6, "x")
