"""Industrialisation in 1960, and democracy in 1960 and 1965 (Bollen, 1989)."""

import semkit

MODEL = """
# Shared labels hold the loadings equal over time.
ind60 =~ x1 + x2 + x3
dem60 =~ y1 + a*y2 + b*y3 + c*y4
dem65 =~ y5 + a*y6 + b*y7 + c*y8

dem60 ~ early*ind60
dem65 ~ ind60 + stability*dem60

# Residuals covary where a rating is repeated, or where two share a source.
y1 ~~ y5
y2 ~~ y4 + y6
y3 ~~ y7
y4 ~~ y8
y6 ~~ y8

indirect := early * stability
"""

fit = semkit.sem(MODEL, semkit.datasets.load("political_democracy"))
print(fit.summary())
