"""Exploratory factor analysis, efa() blocks, components and tetrads."""
