"""Kinds of neuroticism in five items of the SAPA project (Revelle, Wilt and Rosenthal, 2010)."""

import semkit

bfi = semkit.datasets.load("bfi")
items = bfi[["N1", "N2", "N3", "N4", "N5"]].dropna()
agrees = (items > 3).astype(int)

# With draws=99 each number of classes is also tested against one fewer, at the cost of a fit for each draw.
counts = semkit.compare_classes(semkit.lca, agrees, classes=4, draws=0)
print(counts)

fit = counts.fits[4]
print(fit.summary())
print(fit.bivariate_residuals().head(3).round(3))
fit.plot_profiles().savefig("neuroticism.png")

print(fit.class_covariates(["age", "gender"], bfi, categorical="gender"))
print(fit.class_outcomes("E2", bfi))  # "Find it difficult to approach others"
