"""The files that flags ask a command to make of a fit."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from semkit.cli.files import write_rows
from semkit.cli.flags import DRAWING, flag_of, stated
from semkit.data.columns import Columns
from semkit.errors import OptionError
from semkit.fit import Fit
from semkit.messages import listing
from semkit.publishing.table import save_tables

_BY_ROW = ("scores", "predictions", "posterior")
# The outputs that each flag acts on
_ACTS_ON = {
    **dict.fromkeys(DRAWING, ("diagram",)),
    **dict.fromkeys(("rename", "digits"), ("diagram", "table", "report")),
    **dict.fromkeys(("table_kind", "note"), ("table",)),
    **dict.fromkeys(("score_method", "score_level"), ("scores",)),
    **dict.fromkeys(("score_se", "score_group"), ("scores", "predictions")),
    **dict.fromkeys(("outcomes", "predictors"), ("predictions",)),
    "title": ("table", "report"),
    "keep": _BY_ROW,
}
_DRAWN_AS = {"only_group": "group", "only_level": "level", "only_class": "latent_class", "rename": "names"}


def require_used(args: Namespace) -> None:
    """No flag is ignored."""
    for name in stated(args, _ACTS_ON):
        if not stated(args, _ACTS_ON[name]):
            outputs = listing(map(flag_of, _ACTS_ON[name]), "or")
            raise OptionError(f"{flag_of(name)} has nothing to act on. Add {outputs}, or remove it.")
    has_intervals = stated(args, ("table", "report", "json")) or getattr(args, "uncertainty", None) == "ci"
    if stated(args, ["confidence"]) and not has_intervals:
        raise OptionError(
            "--confidence has nothing to act on. Add --table, --report, --json or --uncertainty ci."
        )
    by_row, has_data = stated(args, _BY_ROW), bool(stated(args, ["data_file"]))
    if by_row and not has_data:
        raise OptionError(f"{flag_of(next(iter(by_row)))} needs rows. Name a DATA file.")
    if args.command == "show" and has_data and not by_row:
        raise OptionError(f"DATA has nothing to act on. Add {listing(map(flag_of, _BY_ROW), 'or')}.")
    if both := set(args.draw or ()) & set(args.hide or ()):
        raise OptionError(f"Both --draw and --hide name {listing(sorted(both))}. Remove it from one.")


def files_of(
    fit: Fit, data: pd.DataFrame | None, args: Namespace
) -> Iterator[tuple[Path, Callable[[Path], None]]]:
    """Yield each file that is asked for, with what writes it."""
    look = {"title": args.title, "digits": args.digits}
    of_estimates: dict[str, Any] = look | {
        "names": args.rename and dict(args.rename),
        "level": args.confidence,
    }

    def tables(path: Path) -> None:
        kinds = dict.fromkeys(args.table_kind or ["estimates"])
        # Beside another table, that of fit is spared what it has no use for.
        own = {kind: look if kind == "fit" and len(kinds) > 1 else of_estimates for kind in kinds}
        first, *others = (fit.table(kind, note=args.note, **options) for kind, options in own.items())
        save_tables([first, *others], path) if others else first.save(path)

    def by_row(results: Callable[[Fit, pd.DataFrame, Namespace], pd.DataFrame], path: Path) -> None:
        assert data is not None
        write_rows(results(fit, data, args), path)

    writers: dict[str, Callable[[Path], None]] = {
        "save": fit.save,
        "report": partial(fit.report, **of_estimates),
        "table": tables,
        "diagram": lambda path: fit.diagram(**diagram_options(args)).save(path, dpi=args.dpi),
        "scores": partial(by_row, _scores),
        "predictions": partial(by_row, _predictions),
        "posterior": partial(by_row, _posterior),
    }
    return ((path, writers[name]) for name, path in stated(args, writers).items())


def diagram_options(args: Namespace) -> dict[str, Any]:
    options = stated(args, {*DRAWING, "rename", "digits"} - {"draw", "hide", "dpi"})
    options |= {name: dict(options[name]) for name in ("rename", "pin") if name in options}
    options |= dict.fromkeys(args.draw or (), True) | dict.fromkeys(args.hide or (), False)
    if options.get("uncertainty") == "ci" and args.confidence is not None:
        if args.only_level:
            raise OptionError(
                "A diagram of one level has 95% intervals. Remove --confidence or --only-level."
            )
        options["level"] = args.confidence
    return {_DRAWN_AS.get(name, name): value for name, value in options.items()}


def _scores(fit: Fit, data: pd.DataFrame, args: Namespace) -> pd.DataFrame:
    options = {"se": bool(args.score_se), "group": args.score_group, "level": args.score_level}
    scores = fit.scores(data, args.score_method, **options)
    if args.score_level != 2:
        return _with_rows(scores, data, args)
    if args.keep:
        raise OptionError("--score-level 2 gives a line for each cluster, with its label. Remove --keep.")
    return scores.reset_index()


def _predictions(fit: Fit, data: pd.DataFrame, args: Namespace) -> pd.DataFrame:
    options = {"predictors": args.predictors, "se": bool(args.score_se), "group": args.score_group}
    return _with_rows(fit.predict(data, args.outcomes, **options), data, args)


def _posterior(fit: Fit, data: pd.DataFrame, args: Namespace) -> pd.DataFrame:
    table = fit.posterior(data).add_prefix("class_").assign(latent_class=fit.classify(data))
    if table.index.nlevels > 1:
        table = table.assign(on_path=fit.most_probable_paths(data).stack().array).reset_index("wave")
    return _with_rows(table, data, args)


def _with_rows(results: pd.DataFrame, data: pd.DataFrame, args: Namespace) -> pd.DataFrame:
    """Put the kept columns first, or else each row's number. A row may have a line for each wave."""
    columns, names = Columns(data.columns), list(dict.fromkeys(args.keep or ()))
    columns.require(dict.fromkeys(names, "--keep"))
    kept = (
        data[[columns[name] for name in names]] if names else pd.DataFrame({"row": range(1, len(data) + 1)})
    )
    if taken := [name for name in kept if name in results]:
        raise OptionError(f"The results have a column {taken[0]} of their own. Name another in --keep.")
    kept = kept.reset_index(drop=True).rename(columns=str)
    kept = kept.loc[kept.index.repeat(len(results) // max(len(data), 1))]
    return pd.concat([kept.reset_index(drop=True), results.reset_index(drop=True)], axis=1)
