"""Objectives, starting values and the optimiser."""
