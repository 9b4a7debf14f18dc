"""The flags that commands share. Unless it says otherwise, each has the name of the keyword that it sets."""

import json
from argparse import ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

type Flags = dict[str, tuple[dict[str, Any], str]]  # How argparse reads each, and its help


def pair(word: str) -> tuple[str, str]:
    name, sign, value = word.partition("=")
    if not (name and sign):
        raise ArgumentTypeError(f"{word!r} is not of the form NAME=VALUE")
    return name, value


def _setting(word: str) -> tuple[str, Any]:
    name, value = pair(word)
    try:
        return name, json.loads(value.lower() if value in ("True", "False") else value)
    except ValueError:
        return name, value


def _place(word: str) -> tuple[str, tuple[float, float]]:
    name, value = pair(word)
    try:
        x, y = map(float, value.split(","))
    except ValueError:
        raise ArgumentTypeError(f"{word!r} is not of the form NAME=X,Y") from None
    return name, (x, y)


def several(metavar: str, **more: Any) -> dict[str, Any]:
    """A flag that is given twice adds to its list."""
    return {"nargs": "+", "action": "extend", "metavar": metavar, **more}


SWITCH: dict[str, Any] = {"action": BooleanOptionalAction}
COUNT: dict[str, Any] = {"type": int, "metavar": "N"}
COLUMNS = several("COLUMN")
_ONLY_ON: dict[str, Any] = {"action": "store_true", "default": None}
_COLUMN: dict[str, Any] = {"metavar": "COLUMN"}
WORD: dict[str, Any] = {"metavar": "WORD"}
_OUT: dict[str, Any] = {"type": Path, "metavar": "OUT"}
_PARTS = ("residuals", "variances", "covariances", "means", "thresholds", "measurement", "caption")

FITTING: Flags = {
    "estimator": (WORD, "ML, MLR, MLM, MLMV, MLF, GLS, WLS, ULS, DWLS, WLSM, WLSMV, ULSM, ULSMV or MML"),
    "missing": (WORD, "fiml or pairwise (the defaults, which drop no row), or listwise"),
    "aux": (COLUMNS, "auxiliary columns for full-information ML"),
    "ordered": (COLUMNS | {"nargs": "*"}, "the ordinal columns; with no name, all dependent ones"),
    "no_ordered": (_ONLY_ON, "treat all numbers as continuous"),
    "parameterization": (WORD, "delta (the default) or theta, for ordinal columns"),
    "family": (
        several("COLUMN=FAMILY", type=pair),
        "normal, ordinal, guessing, partial_credit, nominal, poisson or negative_binomial",
    ),
    "link": (WORD, "logit (the default) or probit, under marginal ML"),
    "integration_points": (COUNT, "quadrature points on an axis, under marginal ML"),
    "group": (_COLUMN, "the column that holds the groups"),
    "group_label": (several("LABEL"), "the groups to use, the reference group first"),
    "group_equal": (several("WHAT"), "what to hold equal across groups, such as loadings intercepts"),
    "group_partial": (several("PARAMETER"), "exceptions to that, such as 'x3 ~ 1'"),
    "classes": (COUNT, "the number of latent classes"),
    "class_free": (
        several("WHAT", nargs="*"),
        "what differs by class, such as means (the default) residuals",
    ),
    "starts": (COUNT, "the number of random starts for classes or states"),
    "seed": (COUNT, "the seed of the random starts"),
    "cluster": (_COLUMN, "the column that holds the clusters, for robust errors or level: blocks"),
    "sampling_weights": (_COLUMN, "the column of sampling weights"),
    "frequency": (_COLUMN, "the column that counts identical rows"),
    "bounds": (WORD, "none, pos.var, pos.ov.var, pos.lv.var, standard or wide"),
    "likelihood": (WORD, "normal (the default) or wishart"),
    "information": (WORD, "expected, observed or first.order"),
    "se": (WORD, "standard, robust, robust.sem, robust.huber.white or none"),
    "meanstructure": (SWITCH, "model the means"),
    "fixed_x": (SWITCH, "hold the moments of covariates at their sample values (the default)"),
    "conditional_x": (SWITCH, "fit the model conditional on the covariates"),
    "std_lv": (SWITCH, "scale factors by their variance, not by their first indicator"),
    "orthogonal": (SWITCH, "hold the covariances of factors at zero"),
    "effect_coding": (several("WHAT", nargs="*"), "effect-code loadings or intercepts; with no word, both"),
    "rotation": (WORD, "for exploratory factors: geomin (the default), oblimin, varimax, promax, ..."),
    "rotation_args": (
        several("NAME=VALUE", type=_setting),
        "settings of the rotation, such as rstarts=100 or 'target=[[null,0],[0,null]]'",
    ),
    "max_iter": (COUNT, "the most iterations to take"),
}
SUMMARIES: Flags = {
    "sample_cov": (
        several("FILE", type=Path),
        "for each group, a lower triangle whose lines start with names",
    ),
    "sample_mean": (several("FILE", type=Path), "for each group, a data file with one row of means"),
    "sample_nobs": (several("N", type=int), "for each group, the number of rows"),
}
# The codes are read_data()'s `missing`: the fit has a --missing of its own.
READING: Flags = {
    "names": (several("NAME"), "the columns of a file without names, as for Mplus: id y1-y6"),
    "missing_codes": (several("CODE"), "what means missing: -999 anywhere, age=99 in one column"),
    "header": ({"type": int, "metavar": "LINE"}, "the line or row that holds the names, from 1"),
    "sheet": ({}, "a workbook's sheet, by name or by number from 1"),
    "labels": (COLUMNS, "SPSS or Stata columns to read as their value labels, in order"),
    "sep": ({}, "the character between cells, or tab or space"),
    "decimal": ({"metavar": "MARK"}, "the decimal mark: . or ,"),
    "encoding": ({}, "the data file's encoding, if not UTF-8, UTF-16 or Windows-1252"),
}
RESULTS: Flags = {
    "json": (_ONLY_ON, "print the results as JSON, in place of the summary"),
    "save": (_OUT, "a .json file with the fit but no row, for semkit show"),
    "report": (_OUT, "an .html file with methods, tables and figures"),
    "table": (_OUT, "a .docx, .xlsx, .tex, .html or .md file of tables in APA style"),
    "table_kind": (
        several("KIND", choices=("estimates", "standardized", "fit")),
        "its tables: estimates (the default), standardized, fit",
    ),
    "title": ({"metavar": "TEXT"}, "the title of the report or the table"),
    "note": ({"metavar": "TEXT"}, "a note under the table"),
    "diagram": (_OUT, "a .svg, .png, .pdf, .dot or .tex file to draw"),
}
ROWS: Flags = {
    "scores": (_OUT, "factor scores"),
    "predictions": (_OUT, "the expected values of the outcomes"),
    "posterior": (_OUT, "the probability of each latent class or state, and the most probable one"),
    "keep": (COLUMNS, "columns of DATA to copy into these files, such as an id"),
    "score_method": (WORD, "regression or eap (the defaults), map, bartlett or ml"),
    "score_se": (_ONLY_ON, "add the standard error of each score or prediction"),
    "score_level": ({"type": int, "choices": (1, 2)}, "score one level; 2 gives a row per cluster"),
    "score_group": ({"metavar": "LABEL"}, "score and predict all rows as members of this group"),
    "outcomes": (COLUMNS, "what to predict"),
    "predictors": (COLUMNS, "what to predict it from"),
}
LOOK: Flags = {
    "rename": (several("NAME=TEXT", type=pair), "what to call variables in diagrams, tables and reports"),
    "digits": (COUNT, "the decimals there"),
    "confidence": ({"type": float, "metavar": "LEVEL"}, "that of the intervals, in place of 0.95"),
}
DRAWING: Flags = {
    "show": (WORD, "the text on the edges: estimates, standardized, labels or none"),
    "stars": (SWITCH, "mark significant estimates"),
    "uncertainty": (WORD, "se or ci, under each estimate"),
    "draw": (several("PART", choices=_PARTS), f"parts to draw, of {', '.join(_PARTS)}"),
    "hide": (several("PART", choices=_PARTS), "parts to leave out"),
    "only_group": ({"metavar": "LABEL"}, "draw this group alone"),
    "only_level": ({"type": int, "choices": (1, 2)}, "draw this level alone"),
    "only_class": (COUNT, "draw this latent class alone"),
    "direction": (WORD, "the way that it flows: right, down, left or up"),
    "font": ({"metavar": "NAME"}, "the font's family"),
    "font_size": ({"type": float, "metavar": "POINTS"}, "the size of the names"),
    "spacing": ({"type": float, "metavar": "FACTOR"}, "widen or narrow the gaps"),
    "pin": (several("NAME=X,Y", type=_place), "fix where variables stand"),
    "dpi": ({"type": float}, "the dots per inch of a .png, in place of 300"),
}


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def stated(args: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Return those of these flags that were given."""
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}
