"""Populations, and rows drawn from them."""
