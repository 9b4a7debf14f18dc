"""semkit.table(): whatever semkit returns, as a table for a manuscript."""

from collections.abc import Mapping
from typing import Any, Unpack

import pandas as pd

from semkit.comparison import compare
from semkit.errors import OptionError
from semkit.fit import Fit
from semkit.ladder import Invariance
from semkit.options import one_of
from semkit.pooling import PooledFit
from semkit.publishing import drafts, methods
from semkit.publishing.frames import Draft, grid_of
from semkit.publishing.grid import plain
from semkit.publishing.options import Look, TableOptions, read_look
from semkit.publishing.table import Table


def table(
    source: Fit | Mapping[str, Fit] | Invariance | PooledFit | pd.DataFrame | pd.Series[Any],
    kind: str | None = None,
    **options: Unpack[TableOptions],
) -> Table:
    """Return a table in APA style, to print or to save as Markdown, LaTeX, HTML, Word or xlsx.

    For a fit or pooled fits, `kind` is 'estimates' (the default), 'standardized' or 'fit'. For a mapping of
    names to fits, it is 'fit' (the default) or 'comparison'. An invariance ladder or a frame has one table.
    """
    if isinstance(source, Fit):
        return source.table(kind or "estimates", **options)  # type: ignore[arg-type]
    look = read_look(options)
    if isinstance(source, PooledFit):
        draft = _pooled(source, one_of("estimates", "standardized", "fit")("kind", kind or "estimates"), look)
        return Table(grid_of(draft, drafts.with_level(look) if draft.headings else look))
    if isinstance(source, Mapping) and source and all(isinstance(fit, Fit) for fit in source.values()):
        return Table(grid_of(_several(source, one_of("fit", "comparison")("kind", kind or "fit")), look))
    if not isinstance(source, Invariance | pd.DataFrame | pd.Series):
        raise OptionError(
            f"table() cannot show a {type(source).__name__}. Pass a fit, a mapping of names to fits, what "
            "invariance() or pool() returned, or a DataFrame or Series, such as fit.residuals().cov."
        )
    if kind is not None:
        raise OptionError(f"kind={kind!r} was given, but there is only one table of this. Remove it.")
    if isinstance(source, pd.Series):
        source = source.to_frame("Value" if source.name is None else source.name)
    return Table(grid_of(_ladder(source) if isinstance(source, Invariance) else Draft(source), look))


def _several(fits: Mapping[str, Fit], kind: str) -> Draft:
    analyses = {name: fit._analysis for name, fit in fits.items()}
    if kind == "fit":
        return drafts.own_fit_draft(analyses)
    return drafts.comparison_draft(compare(fits), analyses, "Model Comparison")


def _ladder(ladder: Invariance) -> Draft:
    analyses = {name.capitalize(): fit._analysis for name, fit in ladder.fits.items()}
    compared = ladder.table.drop(columns=["aic", "bic"]).rename(index=str.capitalize)
    draft = drafts.comparison_draft(compared, analyses, "Tests of Measurement Invariance")
    return draft._replace(notes=[*draft.notes, *map(plain, ladder.remarks)])


def _pooled(pooled: PooledFit, kind: str, look: Look) -> Draft:
    first, number = pooled.fits[0]._analysis, len(pooled.fits)
    serious = dict.fromkeys(p.text for fit in pooled.fits for p in fit._analysis.problems if p.serious)
    problems = [plain(text) for text in pooled.problems if text.endswith(tuple(serious))]
    if kind == "fit":
        how = (
            f"Tests were pooled over {number} imputations by {pooled.test}; χ² is the pooled F times its df."
        )
        sentences = filter(None, (methods.estimator(first), methods.test(first), how))
        measures = {str(name): value for name, value in pooled.fit_measures().items()}
        return drafts.fit_draft({"Pooled": measures}, [*map(plain, sentences), *problems])
    frame = (pooled.standardized if kind == "standardized" else pooled.estimates)(level=look.level or 0.95)
    how = f"Results were pooled over {number} imputations by Rubin's rules."
    return drafts.estimates_draft(frame, first, [plain(how), *problems])
