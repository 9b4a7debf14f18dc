"""The family of two-level models: rows within clusters, with random intercepts and slopes."""

from semkit.twolevel.family import analyse, applies

__all__ = ["analyse", "applies"]
