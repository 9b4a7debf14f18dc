"""Prints the maximum of the growth mixture example's likelihood, written out. Run it from tests/."""

import runpy

import numpy as np
from scipy import optimize, special, stats

data = runpy.run_path("../examples/growth_mixture.py")["data"]
loadings, scores = np.c_[np.ones(5), np.arange(5)], data.filter(like="week").to_numpy()
masks, of_rows = np.unique(~np.isnan(scores), axis=0, return_inverse=True)


def misfit(theta):
    root, means = np.array([[theta[0], 0], theta[1:3]]), theta[4:8].reshape(2, 2) @ loadings.T
    cov = loadings @ root @ root.T @ loadings.T + theta[3] ** 2 * np.eye(5)
    joint = special.log_expit(np.outer(theta[8] + theta[9] * data["treated"], [-1, 1]))
    for number, seen in enumerate(masks):
        residuals = scores[of_rows == number][:, None, seen] - means[:, seen]
        joint[of_rows == number] += stats.multivariate_normal(cov=cov[seen][:, seen]).logpdf(residuals)
    return -special.logsumexp(joint, 1).sum()


found = optimize.minimize(misfit, [2.5, 0, 0.5, 1.5, 20, -3, 22, 0, 0, -1], tol=1e-2)
print("Written out:", round(-found.fun, 3), found.x[4:].round(3))
