"""Thresholds, polychoric and polyserial correlations, and the influence of each row on them."""
