"""How many abilities lie behind Holzinger and Swineford's nine tests, and which tests measure each?"""

import semkit

tests = semkit.datasets.load("holzinger1939")[[f"x{i}" for i in range(1, 10)]]

print(semkit.factorability(tests), end="\n\n")

parallel = semkit.parallel_analysis(tests)
parallel.plot().savefig("scree.png")
print(parallel, end="\n\n")

counts = semkit.factor_counts(tests, factors=range(1, 5))
print(counts, end="\n\n")

fit = counts.fits[parallel.factors]
print(fit.loadings().round(3), end="\n\n")
print(fit.factor_correlations().round(3))
