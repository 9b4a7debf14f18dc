"""The commands: the arguments of each, and the call that it makes."""

from argparse import Namespace
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from semkit.cli import flags
from semkit.cli.files import data_in, required_data, summaries_in
from semkit.cli.flags import COLUMNS, COUNT, FITTING, SWITCH, WORD, Flags, several, stated
from semkit.data.columns import Columns
from semkit.data.design import DESIGN_OPTIONS
from semkit.errors import OptionError
from semkit.factoring import efa
from semkit.fit import Fit
from semkit.fitting import cfa, growth, sem
from semkit.irt import irt
from semkit.latent_classes import lca, lpa
from semkit.latent_states import latent_markov
from semkit.loading import load
from semkit.model import Model

type Fitted = tuple[Fit, pd.DataFrame | None]  # With the rows to score

_KINDS = {"sem": sem, "cfa": cfa, "growth": growth}


def model_in(args: Namespace) -> Model:
    return Model(args.model_file, encoding=args.model_encoding)


def _options(args: Namespace, *own: str) -> dict[str, Any]:
    """Return the keywords for a fitting function: the shared ones, and these of its own."""
    options = stated(args, (*FITTING, *own))
    if options.pop("no_ordered", False):
        if "ordered" in options:
            raise OptionError("--ordered and --no-ordered contradict each other. Remove one.")
        options["ordered"] = False
    options |= {name: True for name in ("ordered", "effect_coding") if options.get(name) == []}
    return options | {name: dict(options[name]) for name in ("family", "rotation_args") if name in options}


def _fit(args: Namespace) -> Fitted:
    model, data = model_in(args), data_in(args)
    return _KINDS[args.kind](model, data, **_options(args), **summaries_in(args)), data


def _irt(args: Namespace) -> Fitted:
    if args.model_encoding and not args.factors:
        raise OptionError("--model-encoding is for the file of --factors. Remove it.")
    factors, data = args.factors and Model(args.factors, encoding=args.model_encoding), required_data(args)
    return irt(data, factors=factors, **_options(args, "model", "items")), data


def _efa(args: Namespace) -> Fitted:
    options, data = _options(args) | summaries_in(args), data_in(args)
    if args.items is None:
        return efa(data, args.factors, **options), data
    if data is None:
        raise OptionError("--items chooses among the columns of DATA. Remove it.")
    columns = Columns(data.columns)
    columns.require(dict.fromkeys(args.items, "--items"))
    others = [*stated(args, DESIGN_OPTIONS).values(), *(args.aux or ())]
    chosen = dict.fromkeys(columns[name] for name in (*args.items, *others) if name in columns)
    return efa(data[list(chosen)], args.factors, **options), data


def _lca(args: Namespace) -> Fitted:
    data = required_data(args)
    return lca(data, **_options(args, "items", "covariates")), data


def _lpa(args: Namespace) -> Fitted:
    data = required_data(args)
    return lpa(data, **_options(args, "items", "covariates", "variances", "covariances")), data


def _markov(args: Namespace) -> Fitted:
    if (args.wave is None) == (args.item is None):
        raise OptionError(
            "Name the columns either with a --wave for each wave, or with an --item for each item."
        )
    waves = args.wave or {name: columns for name, *columns in args.item}
    if args.item and len(waves) < len(args.item):
        raise OptionError("Two --item flags start with the same name. Give each item its own.")
    own = {"initial": args.initial_covariates, "transitions": args.transition_covariates}
    covariates = {part: [*(args.covariates or ()), *(names or ())] for part, names in own.items()}
    options, data = _options(args, "states", "stationary", "variances"), required_data(args)
    return latent_markov(data, waves=waves, covariates=covariates, **options), data


def _show(args: Namespace) -> Fitted:
    return load(args.fit_file), data_in(args)


class Command(NamedTuple):
    purpose: str
    example: str
    run: Callable[[Namespace], Fitted]
    arguments: Flags  # Those in capitals are positional.
    fitting: Iterable[str] = ()  # The shared options that its function takes


_DATA: dict[str, Any] = {"type": Path, "dest": "data_file"}
_FORMATS = "a text, xlsx, sav, dta or parquet file"
_ROWS: Flags = {"DATA": (_DATA, _FORMATS)}
_ROWS_OR_NOT: Flags = {"DATA": (_DATA | {"nargs": "?"}, f"{_FORMATS}; or else pass --sample-cov")}
_ENCODING: Flags = {"model_encoding": ({"metavar": "ENCODING"}, "as --encoding, for the model file")}
MODEL: Flags = {
    "MODEL": ({"type": Path, "dest": "model_file"}, "a text file in lavaan's syntax"),
    "kind": ({"choices": _KINDS, "default": "sem"}, "whose default parameters to use"),
    **_ENCODING,
}
_ITEMS: Flags = {"items": (COLUMNS, "the items; by default, all columns that no other flag names")}
_MEMBERSHIP: Flags = {**_ROWS, **_ITEMS, "covariates": (COLUMNS, "predictors of the membership")}
_VARIANCES: Flags = {"variances": (WORD, "of normal items: equal (the default) or varying")}
_REPEATED: dict[str, Any] = COLUMNS | {"action": "append"}

_BY_ROW = ("missing", "cluster", "sampling_weights", "frequency", "information", "se", "max_iter")
_GROUPS = ("group", "group_label", "group_equal", "group_partial")
_SEARCH = ("estimator", "starts", "seed", *_BY_ROW)
_LINKS = ("family", "ordered", "link")
_CLASSES = ("classes", "class_free", "starts", "seed")

COMMANDS = {
    "fit": Command(
        "fit a model in lavaan's syntax: factors, paths, growth, two levels, mixtures",
        "model.lav data.sav --ordered --diagram figure.svg --table table.docx",
        _fit,
        {**MODEL, **_ROWS_OR_NOT, **flags.SUMMARIES},
        FITTING,
    ),
    "irt": Command(
        "fit an item response model",
        "answers.csv --model graded --items q1 q2 q3 q4 --scores theta.csv --keep id",
        _irt,
        {
            **_ROWS,
            "model": (
                WORD,
                "2PL (the default), Rasch, 3PL, graded, partial_credit or nominal",
            ),
            **_ITEMS,
            "factors": ({"type": Path, "metavar": "FILE"}, "a model with several traits, or with covariates"),
            **_ENCODING,
        },
        ("family", "link", "integration_points", *_CLASSES, *_GROUPS, *_BY_ROW, "orthogonal", "bounds"),
    ),
    "efa": Command(
        "fit an exploratory factor model",
        "items.csv --factors 3 --rotation oblimin",
        _efa,
        {
            **_ROWS_OR_NOT,
            "factors": (COUNT | {"required": True}, "the number of factors"),
            **_ITEMS,
            **flags.SUMMARIES,
        },
        FITTING.keys() - {*_CLASSES, "std_lv", "effect_coding", "fixed_x", "conditional_x"},
    ),
    "lca": Command(
        "fit latent classes to categorical items",
        "symptoms.csv --classes 3 --covariates age --posterior classes.csv",
        _lca,
        _MEMBERSHIP,
        ("classes", "class_free", "bounds", *_LINKS, *_SEARCH),
    ),
    "lpa": Command(
        "fit latent profiles to continuous items",
        "scales.csv --classes 3 --variances varying --report profiles.html",
        _lpa,
        {
            **_MEMBERSHIP,
            **_VARIANCES,
            "covariances": (WORD, "zero (the default), equal or varying"),
        },
        ("classes", "bounds", *_SEARCH),
    ),
    "markov": Command(
        "fit latent states that change over waves",
        "panel.csv --states 2 --wave a1 b1 --wave a2 b2 --wave a3 b3",
        _markov,
        {
            **_ROWS,
            "states": (COUNT | {"required": True}, "the number of latent states"),
            "wave": (_REPEATED, "once for each wave: its columns, always in the same order"),
            "item": (
                several("NAME", action="append"),
                "or once for each item: a name for it, then its columns wave by wave",
            ),
            "stationary": (SWITCH, "hold the transitions equal over waves (the default)"),
            "covariates": (COLUMNS, "predictors of the initial state and of the transitions"),
            "initial_covariates": (COLUMNS, "predictors of the initial state"),
            "transition_covariates": (COLUMNS, "predictors of the transitions"),
            **_VARIANCES,
        },
        (*_LINKS, *_SEARCH),
    ),
    "show": Command(
        "print, draw or tabulate a saved fit, or score new data with it",
        "fit.json new.csv --scores scores.csv",
        _show,
        {
            "FIT": ({"type": Path, "dest": "fit_file"}, "a file from --save or fit.save()"),
            "DATA": (_DATA | {"nargs": "?"}, f"rows to score: {_FORMATS}"),
        },
    ),
}
