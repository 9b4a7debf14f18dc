"""Numbers as the summary prints them."""

import math


def number(value: float) -> str:
    """Three decimals, unless they would hide a small value or drown a large one."""
    if math.isnan(value):
        return "NA"
    if value and not 1e-3 <= abs(value) < 1e9:
        return f"{value:.2e}"
    return f"{value + 0.0:.3f}"


def rounded(value: float) -> str:
    """Three decimals, for what has no unit."""
    return "NA" if math.isnan(value) else f"{round(value, 3) + 0.0:.3f}"


def probability(value: float) -> str:
    return "<0.001" if value < 0.001 else rounded(value)


def count(value: float) -> str:
    return f"{value:.0f}" if float(value).is_integer() else rounded(value)
