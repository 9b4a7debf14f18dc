"""How APA style heads and prints the statistics that semkit's tables hold."""

import math
from collections.abc import Callable
from typing import NamedTuple

from semkit.publishing.grid import Number

Format = Callable[[float, int], Number]  # Of a value and the table's digits


def fixed(value: float, digits: int) -> Number:
    return Number(value, digits)


def in_units(value: float, digits: int) -> Number:
    """Add decimals where a value that depends on the data's units would print as zero."""
    size = abs(value)
    if 0 < size < min(1e-5, 10.0**-digits) or 1e9 <= size < math.inf:
        return Number(value, 1, "scientific")
    return Number(value, -math.floor(math.log10(size)) if 0 < size <= 0.5 * 10.0**-digits else digits)


def count(value: float, digits: int) -> Number:
    return Number(value, 0 if value.is_integer() else digits)


def _probability(value: float, digits: int) -> Number:
    return Number(value, 3, "probability")


def _index(value: float, digits: int) -> Number:
    return Number(value, max(digits, 3), "proportion")


def _share(value: float, digits: int) -> Number:
    return Number(value, digits, "proportion")


class Statistic(NamedTuple):
    heading: str  # With *italics*
    format: Format = fixed
    meaning: str = ""  # For the note
    version: str = ""  # 'Scaled' or 'Robust'


_LIMITS = "CI = confidence interval; *LL* = lower limit; *UL* = upper limit"
_RMSEA = "RMSEA = root mean square error of approximation"
_STATISTICS = {
    "est": Statistic("Estimate", in_units),
    "se": Statistic("*SE*", in_units),
    "z": Statistic("*z*"),
    "t": Statistic("*t*"),
    "f": Statistic("*F*"),
    "pvalue": Statistic("*p*", _probability),
    "ci_lower": Statistic("*LL*", in_units, _LIMITS),
    "ci_upper": Statistic("*UL*", in_units, _LIMITS),
    "std_lv": Statistic("Std. LV", fixed, "Std. LV = estimate with the latent variables standardized"),
    "std_all": Statistic("Std.", fixed, "Std. = completely standardized estimate"),
    "riv": Statistic("RIV", fixed, "RIV = relative increase in variance"),
    "fmi": Statistic("FMI", _share, "FMI = fraction of missing information"),
    "mi": Statistic("MI", fixed, "MI = modification index"),
    "epc": Statistic("EPC", in_units, "EPC = expected parameter change"),
    "sepc_all": Statistic("Std. EPC"),
    "statistic": Statistic("Statistic"),
    "chisq": Statistic("χ²"),
    "df": Statistic("*df*", count),
    "df_denominator": Statistic("Denominator *df*", count),
    "cfi": Statistic("CFI", _index, "CFI = comparative fit index"),
    "tli": Statistic("TLI", _index, "TLI = Tucker-Lewis index"),
    "rmsea": Statistic("RMSEA", _index, _RMSEA),
    "rmsea_ci_lower": Statistic("*LL*", _index, "*LL*, *UL* = limits of the RMSEA's 90% confidence interval"),
    "rmsea_ci_upper": Statistic("*UL*", _index),
    "srmr": Statistic("SRMR", _index, "SRMR = standardized root mean square residual"),
    "npar": Statistic("Parameters", count),
    "ntotal": Statistic("*N*", count),
    "logl": Statistic("Log-likelihood"),
    "aic": Statistic("AIC", fixed, "AIC = Akaike information criterion"),
    "bic": Statistic("BIC", fixed, "BIC = Bayesian information criterion"),
    "bic2": Statistic("SABIC", fixed, "SABIC = sample-size adjusted BIC"),
    "entropy": Statistic("Entropy", _index, "entropy is relative, from 0 to 1"),
    "smallest_share": Statistic("Smallest share", _share),
    "r_squared": Statistic("*R*²", _share),
    "probability": Statistic("Probability", _share),
    "alpha": Statistic("α", _share),
    "omega": Statistic("ω", _share),
    "ave": Statistic("AVE", _share, "AVE = average variance extracted"),
}
# What a saturated model has by construction, and would be read as perfect fit
_INDICES = "cfi tli nnfi rfi nfi pnfi ifi rni rmsea rmr srmr crmr wrmr gfi agfi pgfi mfi cn"


def is_index(name: object) -> bool:
    return str(name).partition("_")[0] in _INDICES.split()


def statistic(name: object) -> Statistic | None:
    """Look up a name such as 'cfi', 'cfi_robust' or 'cfi_robust_diff'."""
    if not isinstance(name, str):
        return None
    for version in ("robust", "scaled"):
        if name.endswith(f"_{version}") and (base := statistic(name.removesuffix(f"_{version}"))):
            return base._replace(version=version.title())
    if name.endswith("_diff") and (base := statistic(name.removesuffix("_diff"))):
        return base._replace(heading=f"Δ{base.heading}")
    if name.startswith("baseline_") and (base := statistic(name.removeprefix("baseline_"))):
        return base._replace(heading=f"Baseline {base.heading}")
    return _STATISTICS.get(name)
