"""The command line: a thin shell over the fitting functions."""

import argparse
import gc
import json
import re
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from semkit.data.files import read_data
from semkit.errors import OptionError, SemkitError, SemkitWarning
from semkit.fit import Fit
from semkit.fitting import cfa, growth, sem
from semkit.model import Model
from semkit.version import VERSION

_KINDS = {"sem": sem, "cfa": cfa, "growth": growth}
_FLAG: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
_LIST: dict[str, Any] = {"nargs": "+", "metavar": "NAME"}

# Each option of the fitting functions: how argparse reads it, and its help.
_OPTIONS: dict[str, tuple[dict[str, Any], str]] = {
    "estimator": ({}, "ML (the default), MLR, MLM, MLMV, MLF, GLS, WLS, ULS, DWLS, WLSM, WLSMV or ULSMV"),
    "missing": ({}, "fiml or pairwise (the defaults, which drop no row), or listwise"),
    "aux": (_LIST, "auxiliary columns for full-information ML"),
    "ordered": ({"nargs": "*", "metavar": "NAME"}, "the ordinal columns; with no name, all dependent ones"),
    "parameterization": ({}, "delta (the default) or theta, for ordinal columns"),
    "group": ({}, "the column that holds the groups"),
    "group_label": (_LIST, "the groups to use, the reference group first"),
    "group_equal": (_LIST, "what to hold equal across groups, such as loadings intercepts"),
    "group_partial": (_LIST, "exceptions to that, such as 'x3 ~ 1'"),
    "cluster": ({}, "the column that holds the clusters, for robust errors"),
    "sampling_weights": ({}, "the column of sampling weights"),
    "frequency": ({}, "the column that counts identical rows"),
    "bounds": ({}, "pos.var, pos.ov.var, pos.lv.var, standard or wide"),
    "likelihood": ({}, "normal (the default) or wishart"),
    "information": ({}, "expected, observed or first.order"),
    "se": ({}, "standard, robust, robust.sem, robust.huber.white or none"),
    "meanstructure": (_FLAG, "model the means"),
    "fixed_x": (_FLAG, "hold the moments of covariates at their sample values (the default)"),
    "conditional_x": (_FLAG, "fit the model conditional on the covariates"),
    "std_lv": (_FLAG, "scale factors by their variance, not by their first indicator"),
    "orthogonal": (_FLAG, "hold the covariances of factors at zero"),
    "effect_coding": (_FLAG, "scale factors so that their loadings average 1"),
    "rotation": ({}, "for efa() blocks: geomin (the default), oblimin, varimax, promax, ..."),
    "max_iter": ({"type": int}, "the most iterations to take"),
}
# Each is the option of read_data() of that name, but for the codes: the fit has a --missing of its own.
_READING_OPTIONS: dict[str, tuple[dict[str, Any], str]] = {
    "names": (_LIST, "the columns of a file without names, as for Mplus: id y1-y6"),
    "missing_codes": (
        {"nargs": "+", "metavar": "CODE"},
        "what means missing: -999 anywhere, age=99 in one column",
    ),
    "header": ({"type": int, "metavar": "LINE"}, "the line or row that holds the names, from 1"),
    "sheet": ({}, "a workbook's sheet, by name or by number from 1"),
    "labels": (_LIST, "SPSS or Stata columns to read as their value labels, in order"),
    "sep": ({}, "the character between cells, or tab or space"),
    "decimal": ({"metavar": "MARK"}, "the decimal mark: . or ,"),
    "encoding": ({}, "the data file's encoding, if not UTF-8, UTF-16 or Windows-1252"),
}
_SPELLED = {"tab": "\t", "\\t": "\t", "space": " "}
_DIAGRAM_OPTIONS: dict[str, tuple[dict[str, Any], str]] = {
    "show": ({}, "the text on a diagram's edges: estimates, standardized, labels or none"),
    "stars": (_FLAG, "mark a diagram's significant estimates"),
    "direction": ({}, "the way a diagram flows: right, down, left or up"),
    "font_size": ({"type": float}, "the size of a diagram's names, in points"),
}
_PICTURE: dict[str, Any] = {
    "type": Path,
    "metavar": "OUT",
    "help": "a .svg, .png, .pdf, .dot or .tex file to draw",
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="semkit", description="Structural equation modelling.")
    parser.add_argument("--version", action="version", version=f"semkit {VERSION}")
    commands = parser.add_subparsers(dest="command", required=True)
    fit = commands.add_parser("fit", help="fit a model and print its summary")
    draw = commands.add_parser("diagram", help="draw a model without fitting it")
    for command in (fit, draw):
        command.add_argument("model", type=Path, metavar="MODEL", help="a text file in lavaan's syntax")
        command.add_argument("--model-encoding", metavar="ENCODING", help="as --encoding, for the model file")
        command.add_argument("--kind", choices=_KINDS, default="sem", help="whose default parameters to use")
    draw.add_argument("diagram", **_PICTURE)
    fit.add_argument("data", type=Path, metavar="DATA", help="a text, xlsx, sav, dta or parquet file")
    fit.add_argument("--json", action="store_true", help="print the results as JSON")
    fit.add_argument("--diagram", **_PICTURE)
    for group, options in (
        (fit, _OPTIONS | _DIAGRAM_OPTIONS),
        (fit.add_argument_group("reading DATA, where the file does not say"), _READING_OPTIONS),
        (draw, _DIAGRAM_OPTIONS),
    ):
        for name, (reading, text) in options.items():
            group.add_argument(f"--{name.replace('_', '-')}", help=text, **reading)
    return parser


def _read(args: argparse.Namespace) -> pd.DataFrame:
    options = {name: getattr(args, name) for name in _READING_OPTIONS if name != "missing_codes"}
    options |= {"names": args.names and " ".join(args.names), "sep": _SPELLED.get(args.sep, args.sep)}
    codes: dict[str, list[str]] = {}
    for word in args.missing_codes or ():
        column, _, code = word.rpartition("=")
        codes.setdefault(column, []).append(code)
    anywhere = codes.pop("", [])
    return read_data(args.data, missing=[*anywhere, codes], **options)


def _as_json(fit: Fit) -> str:
    tables = {"fit_measures": fit.fit_measures().to_json(double_precision=15)}
    tables["estimates"] = fit.estimates().to_json(orient="records", double_precision=15)
    results = {"nobs": fit.nobs, "problems": fit.problems}
    return json.dumps(results | {name: json.loads(text) for name, text in tables.items()}, indent=2)


def _draw(source: Fit | Model, args: argparse.Namespace, **options: Any) -> None:
    options |= {name: getattr(args, name) for name in _DIAGRAM_OPTIONS if getattr(args, name) is not None}
    if args.diagram:
        try:
            source.diagram(**options).save(args.diagram)
        except OSError as error:
            raise OptionError(f"Cannot write {args.diagram}: {error.strerror}.") from error
    elif options:
        raise OptionError(f"--{next(iter(options)).replace('_', '-')} is for a diagram. Add --diagram OUT.")


def _in_flags(message: str) -> str:
    """Spell the reading options that a message advises as the command line does."""
    message = re.sub(
        r"read_data\(path, (\w+)=\.\.\.\)", lambda m: f"--{m[1].replace('missing', 'missing-codes')}", message
    )
    return re.sub(rf"\b({'|'.join(_READING_OPTIONS)})=(\d*)", lambda m: f"--{m[1]} {m[2]}".rstrip(), message)


def main(arguments: Sequence[str] | None = None) -> int:
    """Return the exit code: 0 for a fit, 1 for an error in the model, the data or an option."""
    gc.freeze()  # Searching the imported libraries for garbage would take longer than a small fit.
    args = _parser().parse_args(arguments)
    if args.command == "fit" and args.ordered == []:
        args.ordered = True
    try:
        model = Model(args.model, encoding=args.model_encoding)
        if args.command == "diagram":
            _draw(model, args, kind=args.kind)
            return 0
        with warnings.catch_warnings(action="ignore", category=SemkitWarning):  # The output holds them.
            fit = _KINDS[args.kind](model, _read(args), **{name: getattr(args, name) for name in _OPTIONS})
        _draw(fit, args)
    except SemkitError as error:
        print(f"semkit: {_in_flags(str(error))}", file=sys.stderr)
        return 1
    text, encoding = _as_json(fit) if args.json else fit.summary(), sys.stdout.encoding or "utf-8"
    with suppress(BrokenPipeError):  # The reader, such as `head`, has seen enough.
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    return 0
