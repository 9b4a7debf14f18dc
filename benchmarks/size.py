"""How often score tests and residuals reject a true model at the 5% level: python benchmarks/size.py
[samples]

The data are drawn here with NumPy, so that they owe nothing to semkit's own simulation.
"""

import sys
import warnings

import numpy as np
import pandas as pd

import semkit


def graded(generator, rows, loadings, correlations, thresholds):
    factors = generator.multivariate_normal(np.zeros(len(correlations)), correlations, rows)
    responses = factors @ loadings.T + generator.logistic(size=(rows, len(loadings)))
    return pd.DataFrame((responses[..., None] > thresholds).sum(-1)).add_prefix("y")


def cross_loadings(generator):
    loadings = np.kron(np.eye(2), [[1.8], [1.4], [1.2], [1.5]])
    data = graded(generator, 300, loadings, [[1, 0.4], [0.4, 1]], np.array([-1.5, 0, 1.5]))
    fit = semkit.cfa("a =~ y0 + y1 + y2 + y3; b =~ y4 + y5 + y6 + y7", data, ordered=True, estimator="MML")
    return fit, "a =~ y4 + y5 + y6; b =~ y0 + y1 + y2"


def equal_items(generator):
    data = graded(generator, 500, np.linspace(1, 2, 10)[:, None], [[1]], np.linspace(-1.5, 1.5, 10)[:, None])
    options = {"ordered": list(data), "estimator": "MML", "group_equal": ["loadings", "thresholds"]}
    return semkit.cfa("a =~ " + " + ".join(data), data.assign(g=data.index % 2), group="g", **options), None


def equal_variances(generator):
    values = generator.normal(size=(200, 5)) + 1.5 * (generator.random((200, 1)) < 0.4)
    return semkit.lpa(pd.DataFrame(values).add_prefix("y"), classes=2, starts=4), None


DESIGNS = {
    "6 cross-loadings of graded items, 300 rows": cross_loadings,
    "10 binary items equal in 2 groups, 500 rows": equal_items,
    "5 variances equal in 2 profiles, 200 rows": equal_variances,
}


def rejections(fit, added):
    """A joint test that the observed information cannot give counts as a rejection."""
    tests = {kind: fit.score_test(added, information=kind) for kind in ("expected", "observed")}
    z = fit.residuals("standardized", **({"group": fit.groups[0]} if fit.groups else {})).cov.to_numpy()
    return {
        **{f"joint, {kind}": not test.pvalue >= 0.05 for kind, test in tests.items()},
        **{f"single, {kind}": (test.table["pvalue"] < 0.05).mean() for kind, test in tests.items()},
        "residuals": (np.abs(z[np.triu_indices(len(z), 1)]) > 1.96).mean(),
    }


def main(samples=400):
    warnings.simplefilter("ignore", semkit.SemkitWarning)
    rates = {}
    for name, design in DESIGNS.items():
        generator = np.random.default_rng(1)
        rates[name] = pd.DataFrame([rejections(*design(generator)) for _ in range(samples)]).mean()
    print(f"{samples} samples\n{pd.DataFrame(rates).T.round(3).to_string()}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
