"""Rotated factors, in efa() blocks of any model; principal components; and how many of either to keep."""
