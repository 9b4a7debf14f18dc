"""Three correlated abilities behind nine tests (Holzinger and Swineford, 1939)."""

import semkit

MODEL = """
visual  =~ x1 + x2 + x3
textual =~ x4 + x5 + x6
speed   =~ x7 + x8 + x9
"""

fit = semkit.cfa(MODEL, semkit.datasets.load("holzinger1939"))
print(fit.summary())

print("\nCorrelations that the model leaves unexplained")
print(fit.residuals(type="cor").cov.round(2))
