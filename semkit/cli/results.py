"""The results of a fit as the JSON that --json prints."""

import json
import math
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import pandas as pd

from semkit.cli.wording import in_flags
from semkit.errors import ModelError, OptionError
from semkit.fit import Fit


def as_json(fit: Fit, args: Namespace) -> str:
    level = {} if args.confidence is None else {"level": args.confidence}
    estimates = fit.estimates(**level)
    results = {
        "converged": fit.converged,
        "estimator": fit.options.estimator,
        "nobs": fit.nobs,
        "problems": [in_flags(text, args) for text in fit.problems],
        "fit_measures": _plain(fit.fit_measures().to_dict()),
        "estimates": _records(estimates),
        "standardized": _records(fit.standardized(**level)),
    }
    named = estimates.loc[estimates["op"] != ":=", [x for x in ("group", "latent_class") if x in estimates]]
    blocks: list[Any] = named.drop_duplicates().to_dict("records") or [{}]

    def by_block(table: Callable[..., pd.DataFrame | pd.Series[float]]) -> pd.DataFrame:
        parts = (table(**own).rename_axis("variable").reset_index().assign(**own) for own in blocks)
        return pd.concat(list(parts))

    own: dict[str, Callable[[], pd.DataFrame]] = {
        "items": lambda: by_block(partial(fit.items, se=fit.options.se != "none")),
        "class_shares": lambda: fit.class_shares().reset_index(),
        "item_probabilities": fit.item_probabilities,
        "transitions": lambda: fit.transitions(se=True),
        "icc": lambda: by_block(lambda group=None, **_: fit.icc(group=group)),
    }
    for name, table in own.items():
        with suppress(ModelError, OptionError):  # This kind of fit has no such table.
            results[name] = _records(table())
    return json.dumps(results, indent=2, default=str)


def _records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return [_plain(row) for row in table.to_dict("records")]


def _plain(row: dict[Any, Any]) -> dict[Any, Any]:
    """JSON has no NaN and no infinity."""
    return {key: None if isinstance(x, float) and not math.isfinite(x) else x for key, x in row.items()}
