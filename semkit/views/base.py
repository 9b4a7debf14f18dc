"""What all of a fit's methods share."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any, TypedDict

import pandas as pd

from semkit.data.design import label_text
from semkit.errors import ConvergenceError, OptionError
from semkit.inference.analysis import Analysis
from semkit.messages import listing, suggestion
from semkit.model import Model

_NOUNS = {"group": "group", "level": "level", "latent_class": "latent class"}


class BlockChoice(TypedDict, total=False):
    """Which part of the model a table is for. Each is needed only if the fit has several."""

    group: Hashable | None
    level: int | None
    latent_class: int | None


def variables_named(
    option: str, names: str | Iterable[str], known: Collection[str], otherwise: str
) -> tuple[str, ...]:
    """Read one name or several. `otherwise` says what an unknown one is, as in 'not in the model'."""
    names = (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))
    for name in names:
        if name not in known:
            advice = suggestion(str(name), known, f"It has {listing(known)}.")
            raise OptionError(f"{option}= names {name!r}, which is {otherwise}. {advice}")
    return names


class View:
    def __init__(
        self,
        model: Model,
        analysis: Analysis,
        data: pd.DataFrame | None = None,
        given: Mapping[str, Any] | None = None,
    ) -> None:
        self.model = model
        self._analysis = analysis
        self._given = dict(given or {})  # The options as the user passed them
        # The rows as they were fitted, whatever the user does to the frame later: pandas copies on write.
        self._data = None if data is None else data.copy(deep=False)

    def _converged(self, results: str) -> Analysis:
        if not self._analysis.solution.converged:
            raise ConvergenceError(f"The fit did not converge, so it gives no {results}.", self)
        return self._analysis

    def _block(self, choice: BlockChoice) -> int:
        self._analysis.require_paths()
        return self._first_block(choice)

    def _group(self, choice: BlockChoice) -> int:
        """For a result that is of all classes together."""
        if "latent_class" in self._analysis.table.labels:
            if choice.get("latent_class") is not None:
                raise OptionError("latent_class= was given, but this is of all classes together. Remove it.")
            choice = {**choice, "latent_class": 1}
        return self._analysis.group_of(self._first_block(choice))

    def _first_block(self, choice: BlockChoice) -> int:
        labels = self._analysis.table.labels
        for kind, label in choice.items():
            if kind not in _NOUNS:
                raise OptionError(f"There is no option {kind!r}. Choose a part with {listing(_NOUNS, 'or')}.")
            if label is not None and kind not in labels:
                plural = _NOUNS[kind] + ("es" if kind == "latent_class" else "s")
                raise OptionError(f"{kind}={label!r} was given, but the fit has no {plural}. Remove it.")
        blocks = list(range(len(self._analysis.table.roles)))
        for kind, by_block in labels.items():
            known, wanted = list(dict.fromkeys(by_block)), choice.get(kind)
            if wanted is not None or len(known) > 1:
                blocks = [block for block in blocks if label_text(by_block[block]) == label_text(wanted)]
            if not blocks:
                raise OptionError(
                    f"Say which {_NOUNS[kind]} is meant: pass {kind}={listing(map(repr, known), 'or')}."
                )
        return blocks[0]
