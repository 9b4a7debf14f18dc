"""What a bootstrap returns."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from semkit.algebra.dense import Array, Index, Mask
from semkit.errors import ConvergenceError
from semkit.graph.table import Status
from semkit.inference.analysis import Analysis
from semkit.inference.delta import row_values
from semkit.inference.effects import MOST_PATHS, effects_of
from semkit.messages import Section, counted, listing
from semkit.options import one_of
from semkit.resampling.intervals import Distribution, acceleration, interval
from semkit.resampling.refits import Refits, Refitter
from semkit.results import tables
from semkit.results.document import Summary

_METHODS = {"percentile": "percentile", "bca": "BCa"}


class Tally:
    """What became of the draws."""

    def __init__(self, refits: Refits, seed: int, keep_improper: bool) -> None:
        self._refits, self._keep_improper = refits, keep_improper
        self._kept: Mask = refits.succeeded & (refits.is_proper | keep_improper)
        self.seed = seed
        self.requested = len(refits.faults)
        self.failed = int((~refits.succeeded).sum())
        self.improper = int((refits.succeeded & ~refits.is_proper).sum())
        self.kept = int(self._kept.sum())
        if self.kept < 2:
            raise ConvergenceError(" ".join(["Too few draws are left to report on.", *self._losses()]))

    def status(self) -> pd.DataFrame:
        """A row per requested draw: 'proper', 'improper' or 'failed', whether it was kept, and why not."""
        refits = self._refits
        status = np.select([~refits.succeeded, refits.is_proper], ["failed", "proper"], "improper")
        columns = {"status": status, "kept": self._kept, "reason": refits.faults}
        return pd.DataFrame(columns).rename_axis(index="draw")

    @property
    def problems(self) -> list[str]:
        """What to look at before reporting the results."""
        return list(self._losses())

    def _losses(self) -> Iterator[str]:
        if self.failed:
            reason, count = Counter(filter(None, self._refits.faults)).most_common(1)[0]
            yield (
                f"{self.failed} of {counted(self.requested, 'draw')} failed and are left out, which can bias "
                f"the results. The reason for {count} of them: {reason}"
            )
        if self.improper:
            yield (
                f"{self.improper} of {counted(self.requested, 'draw')} are improper, with a negative "
                "variance, an impossible correlation or an estimate that runs away to infinity. "
                f"They are {'kept' if self._keep_improper else 'left out'}."
            )

    def _counts(self) -> str:
        return f"{self.requested} draws, {self.failed} failed, {self.improper} improper, {self.kept} kept"


class Bootstrap(Tally):
    """Refits to resampled rows. In every table, `se` is the draws' standard deviation, the interval and
    `pvalue` come from the method that `ci` names, and `draws` counts those in which the row has a value.
    """

    def __init__(
        self,
        analysis: Analysis,
        effects: Callable[..., pd.DataFrame],
        draws: int,
        seed: int,
        keep_improper: bool,
    ) -> None:
        """`effects` is the fit's method."""
        self._effects = effects
        self._analysis, self._refitter = analysis, Refitter(analysis)
        self._reported = tables.reported_positions(analysis.table)
        super().__init__(self._refitter.bootstrap(draws, seed), seed, keep_improper)

    @property
    def draws(self) -> pd.DataFrame:
        """The raw estimates: a row per kept draw, and a column for each row of estimates()."""
        index = pd.Index(np.flatnonzero(self._kept), name="draw")
        return pd.DataFrame(self._raw(self._refits)[self._kept], index, self._names)

    def estimates(self, ci: str = "percentile", *, level: float = 0.95) -> pd.DataFrame:
        """The fit's parameters and definitions, with 'percentile' or 'bca' intervals."""
        return self._table(tables.estimates(self._analysis, level), self._raw, ci, level)

    def standardized(self, ci: str = "percentile", *, level: float = 0.95) -> pd.DataFrame:
        """The same rows on the std.all scale. Each draw is standardized by its own variances."""
        return self._table(tables.standardized(self._analysis, level), self._standardized, ci, level)

    def effects(
        self,
        source: str | Sequence[str] | None = None,
        target: str | Sequence[str] | None = None,
        *,
        standardized: bool = False,
        ci: str = "percentile",
        level: float = 0.95,
        max_paths: int = MOST_PATHS,
    ) -> pd.DataFrame:
        """The rows of the fit's effects(), with 'percentile' or 'bca' intervals."""
        frame = self._effects(source, target, standardized=standardized, level=level, max_paths=max_paths)
        sources, targets = ([names] if isinstance(names, str) else names for names in (source, target))
        effects = effects_of(self._analysis.state.structure, sources, targets, max_paths)
        return self._table(
            frame, lambda refits: effects(refits.standardized if standardized else refits.raw), ci, level
        )

    def summary(self, ci: str = "percentile", *, level: float = 0.95) -> Summary:
        """The problems, the counts of draws, the methods and the estimates, as text or as HTML."""
        table = self.estimates(ci, level=level)
        about = [
            ("Resampled", self._resampled),
            ("Seed", str(self.seed)),
            *(
                (f"Draws {name}", str(getattr(self, name)))
                for name in ("requested", "failed", "improper", "kept")
            ),
            ("Standard errors", "standard deviation of the draws"),
            ("Intervals and p-values", f"{100 * level:g}% {table.columns.name}"),
        ]
        numbers = table[["est", "se", "pvalue", "ci_lower", "ci_upper"]].to_numpy()
        rows = [
            (name, *(f"{number:.3f}" for number in row))
            for name, row in zip(self._names, numbers, strict=True)
            if row[1] != 0
        ]
        problems = [Section("Problems", paragraphs=self.problems)] if self.problems else []
        header = ("Estimate", "SE", "p", "Lower", "Upper")
        return Summary.of([*problems, Section("Bootstrap", about), Section("Estimates", rows, header)])

    @property
    def problems(self) -> list[str]:
        """What to look at before reporting the results."""
        found, est = super().problems, self._rows(self._analysis.state.values)
        draws = Distribution(est, self._raw(self._refits)[self._kept])
        if (undefined := draws.count < self.kept).any():
            found.append(
                f"Some draws give no value for {listing(self._names[undefined])}, and are left out there."
            )
        if draws.is_unstable.any():
            found.append(
                f"The bootstrap is unstable for {listing(self._names[draws.is_unstable])}: a few extreme "
                "draws make the standard error, as when a probability or a ratio's denominator comes near "
                "zero. Report the interval alone, or a difference in place of a ratio."
            )
        return found

    def __repr__(self) -> str:
        return f"<semkit.Bootstrap: {self._counts()}; see .summary()>"

    @property
    def _resampled(self) -> str:
        cluster = self._analysis.options.cluster
        within = " within groups" if len(self._refitter.units.strata) > 1 else ""
        return (f"clusters ({cluster})" if cluster else "rows") + within

    @cached_property
    def _names(self) -> pd.Index[str]:
        table = self._analysis.table
        names = [table.name(i) for i in range(len(table.rows))] + [d.lhs for d in table.formulas.definitions]
        return pd.Index(names)[self._reported]

    def _rows(self, values: Array) -> Array:
        with np.errstate(all="ignore"):
            return row_values(self._analysis.state, values)[..., self._reported]

    def _raw(self, refits: Refits) -> Array:
        return self._rows(self._held(refits.raw, self._analysis.state.values))

    def _standardized(self, refits: Refits) -> Array:
        return self._rows(self._held(refits.standardized, self._analysis.standardizer.values()))

    def _held(self, draws: Array, values: Array) -> Array:
        """What the model copies from the sample has no error, as in the fit's tables."""
        cells = self._analysis.state.structure.map.cells
        copied = cells[[row.status is Status.SAMPLE for row in self._analysis.table.rows]]
        return np.where(np.isin(np.arange(values.size), copied).reshape(values.shape), values, draws)

    @cached_property
    def _jackknife(self) -> tuple[Refits, Index]:
        return self._refitter.jackknife(self.seed)

    def _table(
        self, frame: pd.DataFrame, read: Callable[[Refits], Array], ci: str, level: float
    ) -> pd.DataFrame:
        """Replace the inference in one of the fit's tables. `read` gives its rows' values in each refit."""
        method = one_of(*_METHODS)("ci", ci)
        draws = Distribution(frame["est"].to_numpy(), read(self._refits)[self._kept])
        skew = acceleration(read(self._jackknife[0]), self._jackknife[1]) if method == "bca" else None
        lower, upper, pvalue = interval(draws, level, skew)
        frame = frame.drop(columns="z").assign(
            se=draws.se, pvalue=pvalue, ci_lower=lower, ci_upper=upper, draws=draws.count
        )
        return frame.rename_axis(columns=_METHODS[method])


class BollenStine(Tally):
    """The test of exact fit whose reference distribution is drawn from a world in which the model holds.

    `method` says how that was made: 'transformed rows', 'transformed clusters' or 'recentred statistics'.
    """

    def __init__(
        self, statistic: float, df: float, method: str, refits: Refits, seed: int, keep_improper: bool
    ) -> None:
        super().__init__(refits, seed, keep_improper)
        self.statistic, self.df, self.method = statistic, df, method
        self.draws = pd.Series(refits.statistic, name="statistic").rename_axis("draw")[self._kept].dropna()
        self.pvalue = float((1 + (self.draws >= statistic).sum()) / (1 + len(self.draws)))

    def __repr__(self) -> str:
        test = f"{self.statistic:.3f} on {self.df:g} df, p = {self.pvalue:.3g}"
        return f"<Bollen-Stine test by {self.method}: {test}; {self._counts()}>"
