"""Are three verbal tests congeneric, tau-equivalent or parallel, and how reliable is their sum?"""

import pandas as pd

import semkit

CONGENERIC = """
verbal =~ l4*x4 + l5*x5 + l6*x6
x4 ~~ e4*x4
x5 ~~ e5*x5
x6 ~~ e6*x6

# The factor's variance is 1, so the true variance of the sum is the squared sum of the loadings.
true_variance := (l4 + l5 + l6)^2
reliability := true_variance / (true_variance + e4 + e5 + e6)
"""
TAU_EQUIVALENT = CONGENERIC + "l4 == l5; l5 == l6\n"
PARALLEL = TAU_EQUIVALENT + "e4 == e5; e5 == e6\n"

data = semkit.datasets.load("holzinger1939")
results = {}
for name, model in {"congeneric": CONGENERIC, "tau-equivalent": TAU_EQUIVALENT, "parallel": PARALLEL}.items():
    fit = semkit.cfa(model, data, std_lv=True)
    reliability = fit.estimates().set_index("lhs").loc["reliability"]
    test = fit.fit_measures()[["chisq", "df", "pvalue"]]
    results[name] = {**test, "reliability": reliability["est"], "se": reliability["se"]}

# With three tests the congeneric model is saturated, so each chi-square is a test against it.
print(pd.DataFrame(results).T.astype({"df": int}).round(3))
