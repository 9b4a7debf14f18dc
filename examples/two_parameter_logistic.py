"""Five items of the Law School Admission Test, section 7, under the 2PL model (Bock and Lieberman, 1970)."""

from itertools import product

import pandas as pd

import semkit

# How many of the 1,000 examinees gave each pattern of wrong and right answers, from 00000 to 11111
COUNTS = "12 19 1 7 3 19 3 17 10 5 3 7 7 23 8 28 7 39 11 34 14 51 15 90 6 25 7 35 18 136 32 308"

lsat = pd.DataFrame(product([0, 1], repeat=5), columns=["q1", "q2", "q3", "q4", "q5"])
lsat["examinees"] = [int(count) for count in COUNTS.split()]

fit = semkit.irt(lsat, model="2PL", frequency="examinees")
print(fit.summary())

print("\nSlopes (a), intercepts (d) and difficulties (b)")
print(fit.items(se=True).round(3))

print("\nItem fit")
print(fit.item_fit().round(3))

print("\nDo the items need slopes of their own?")
rasch = semkit.irt(lsat, model="Rasch", frequency="examinees")
print(semkit.compare({"2PL": fit, "Rasch": rasch})[["npar", "logl", "chisq_diff", "pvalue", "bic"]].round(3))

# The items are easy, so they say most about weak examinees.
print("\nStandard error of measurement")
print(fit.information([-2, -1, 0, 1, 2]).se.round(2).to_string())
print(f"Marginal reliability: {fit.marginal_reliability()['theta']:.3f}")
