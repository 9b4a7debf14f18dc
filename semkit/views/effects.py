"""Direct, indirect and total effects."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array
from semkit.algebra.threads import threads_for
from semkit.arguments import whole_number
from semkit.errors import ModelError, OptionError, SemkitWarning
from semkit.graph.table import ParameterTable
from semkit.inference.effect_errors import delta_method, monte_carlo, spreads
from semkit.inference.effects import MOST_PATHS, Effects, effects_of
from semkit.messages import counted, listing
from semkit.options import one_of
from semkit.results.tables import block_columns, require_level
from semkit.views.base import View, variables_named

DRAWS = 20_000


class Mediation(View):
    def effects(
        self,
        source: str | Sequence[str] | None = None,
        target: str | Sequence[str] | None = None,
        *,
        standardized: bool = False,
        ci: str = "delta",
        level: float = 0.95,
        draws: int | None = None,
        seed: int | None = None,
        max_paths: int = MOST_PATHS,
    ) -> pd.DataFrame:
        """The direct, indirect, specific indirect and total effects of each source on each target.

        Both are by default the variables in regressions. `ci` is 'delta' or 'monte_carlo', and also sets how
        `se` and `pvalue` are found. Specific effects are left out if a group has more than `max_paths`.
        """
        analysis = self._converged("effects")
        analysis.require_paths()
        table, ci = analysis.table, one_of("delta", "monte_carlo")("ci", ci)
        _check(ci, draws, seed, max_paths)
        require_level(level)
        ends = _variables(source, "source", table), _variables(target, "target", table)
        effects = effects_of(analysis.solution.structure, *ends, max_paths)
        if not effects.rows:
            raise ModelError(
                "No path leads from a source to a target. Unless source= and target= name them, these are "
                "the variables in regressions (~)."
            )
        generator, parts, lost = np.random.default_rng(seed), [], 0
        with threads_for(len(analysis.sample.variables)):
            for spread in spreads(analysis, effects, standardized):
                if ci == "delta":
                    parts.append(delta_method(spread, level))
                else:
                    columns, count = monte_carlo(spread, level, draws or DRAWS, generator)
                    parts.append(columns)
                    lost += count
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        if not standardized:
            columns["std_all"] = effects(analysis.standardizer.values())
        if notes := list(_notes(effects, effects(analysis.state.values), lost, max_paths)):
            warnings.warn("\n".join(notes), SemkitWarning, stacklevel=2)
        return effect_frame(effects, table).assign(**columns).rename_axis(columns=analysis.moments_note)


def effect_frame(effects: Effects, table: ParameterTable) -> pd.DataFrame:
    """Return the columns that name the effects."""
    rows = [(row.source, row.target, row.kind, " -> ".join(row.via)) for row in effects.rows]
    frame = pd.DataFrame(rows, columns=["source", "target", "kind", "via"])
    return frame.assign(**block_columns(table, [row.block for row in effects.rows]))


def _check(ci: str, draws: int | None, seed: int | None, max_paths: int) -> None:
    if ci == "delta" and (draws is not None or seed is not None):
        raise OptionError("draws and seed are for ci='monte_carlo'. Pass that, or remove them.")
    if draws is not None:
        whole_number("draws", draws, least=100)
    if seed is not None:
        whole_number("seed", seed, least=0)
    whole_number("max_paths", max_paths, least=0)


def _variables(names: str | Sequence[str] | None, option: str, table: ParameterTable) -> list[str] | None:
    if names is None:
        return None
    known = dict.fromkeys(name for roles in table.roles for name in (*roles.latent, *roles.observed))
    return list(variables_named(option, names, known, "not in the model"))


def _notes(effects: Effects, values: Array, lost: int, max_paths: int) -> Iterator[str]:
    if max_paths and not all(part.has_all_paths for part in effects.blocks):
        yield (
            f"There are more than {max_paths} indirect paths, so the specific effects are left out. Name a "
            "source and a target, or raise max_paths. With max_paths=0 they are not looked for."
        )
    rows = zip(effects.rows, values.tolist(), strict=True)
    if pairs := dict.fromkeys(f"{row.source} on {row.target}" for row, value in rows if value != value):
        yield (
            f"A feedback loop has a gain of 1 or more and never settles, so there is no total or indirect "
            f"effect of {listing(pairs)}."
        )
    if lost:
        yield (
            f"A feedback loop never settles in {counted(lost, 'draw')}. Those count beyond both ends of the "
            "intervals, and the effects through it have no standard error."
        )
