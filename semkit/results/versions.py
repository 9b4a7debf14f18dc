"""Which version of a statistic to report: the robust one, the scaled one or the plain one."""

import math
from collections.abc import Iterable, Mapping


def best_version(name: str, fits: Iterable[Mapping[str, float]]) -> str:
    """Return the suffix of the best version that all these fits' measures have.

    A saturated model has no say, because it has nothing to scale.
    """
    fits = list(fits)
    tested = [measures for measures in fits if measures.get("df") != 0] or fits
    for suffix in ("_robust", "_scaled"):
        if not any(math.isnan(measures.get(name + suffix, math.nan)) for measures in tested):
            return suffix
    # Pooled fits have only one version, which may have no value.
    return "_scaled" if all(name + "_scaled" in m and name not in m for m in fits) else ""
