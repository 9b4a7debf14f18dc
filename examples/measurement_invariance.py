"""Do five neuroticism items measure the same thing in men and women, and if so, who scores higher?"""

import semkit

MODEL = """
neuroticism =~ N1 + N2 + N3 + N4 + N5
N1 ~~ N2  # Both ask about anger.
"""

data = semkit.datasets.load("bfi")
data["gender"] = data["gender"].map({1: "men", 2: "women"})

# Some people skipped an item. MLR uses every answer that they gave, and allows for skewed ratings.
options = {"group": "gender", "estimator": "MLR"}
ladder = semkit.invariance(MODEL, data, **options)
print(ladder)

# A loading differs. Free it and climb again, to see which intercepts do.
second = semkit.invariance(MODEL, data, group_partial=ladder.to_free, **options)
freed = ladder.to_free + second.to_free
print(f"\nThen the {second.failed} step fails. In all, free: {', '.join(freed)}")

# Latent means can still be compared, through the items that stay equal.
partial = semkit.cfa(MODEL, data, group_equal=["loadings", "intercepts"], group_partial=freed, **options)
print("\nWomen's mean less men's")
for name, fit in {"scalar": ladder.fits["scalar"], "partial": partial}.items():
    mean = fit.estimates().query("lhs == 'neuroticism' and op == '~1' and group == 'women'").iloc[0]
    print(f"  {name:8} {mean['est']:.3f} (standard error {mean['se']:.3f})")
