"""Two personality traits behind ten six-point items, by WLSMV (Revelle, Wilt and Rosenthal, 2010)."""

import semkit

MODEL = """
neuroticism       =~ N1 + N2 + N3 + N4 + N5
conscientiousness =~ C1 + C2 + C3 + C4 + C5
"""

bfi = semkit.datasets.load("bfi")

# With ordinal items the estimator is WLSMV, and incomplete rows are used pair by pair.
fit = semkit.cfa(MODEL, bfi, ordered=True)
print(fit.summary())

print("\nPolychoric correlations of the neuroticism items")
print(semkit.correlations(bfi[["N1", "N2", "N3", "N4", "N5"]], ordered=True).cor.round(3))
