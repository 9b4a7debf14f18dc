"""semkit.table(): whatever semkit returns, as a table for a manuscript."""

from collections.abc import Mapping
from typing import Any, Unpack

import pandas as pd

from semkit.bootstrap import Bootstrap
from semkit.class_counts import ClassComparison
from semkit.comparison import compare
from semkit.errors import OptionError
from semkit.fit import Fit
from semkit.ladder import Invariance
from semkit.options import one_of
from semkit.pooling import PooledFit
from semkit.publishing import drafts, methods
from semkit.publishing.frames import Draft, grid_of
from semkit.publishing.grid import plain, styled
from semkit.publishing.options import Look, TableOptions, read_look
from semkit.publishing.table import Table

type Tabular = (
    Fit
    | Mapping[str, Fit]
    | Bootstrap
    | PooledFit
    | Invariance
    | ClassComparison
    | pd.DataFrame
    | pd.Series[Any]
)

_CLASS_COLUMNS = ["npar", "logl", "aic", "bic", "bic2", "entropy", "smallest", "lr", "pvalue"]


def table(
    source: Tabular, kind: str | None = None, *, ci: str | None = None, **options: Unpack[TableOptions]
) -> Table:
    """Return a table in APA style, to print or to save as Markdown, LaTeX, HTML, Word or xlsx.

    For a fit or pooled fits, `kind` is 'estimates' (the default), 'standardized' or 'fit'; a bootstrap has
    the first two, with `ci` 'percentile' (the default) or 'bca'. For a mapping of names to fits, it is 'fit'
    (the default) or 'comparison'. An invariance ladder, a comparison of classes or a frame has one table.
    """
    if ci is not None and not isinstance(source, Bootstrap):
        raise OptionError(
            "ci= chooses a bootstrap's intervals. Pass what fit.bootstrap() returned, or remove it."
        )
    if isinstance(source, Fit):
        return source.table(kind or "estimates", **options)  # type: ignore[arg-type]
    look = read_look(options)
    if isinstance(source, Bootstrap):
        draft = _bootstrapped(source, _chosen(kind, "estimates", "standardized"), ci or "percentile", look)
    elif isinstance(source, PooledFit):
        draft = _pooled(source, _chosen(kind, "estimates", "standardized", "fit"), look)
    elif isinstance(source, Mapping) and source and all(isinstance(fit, Fit) for fit in source.values()):
        draft = _several(source, _chosen(kind, "fit", "comparison"))
    else:
        draft = _only_table(source)
        if kind is not None:
            raise OptionError(f"kind={kind!r} was given, but there is only one table of this. Remove it.")
    return Table(grid_of(draft, drafts.with_level(look) if draft.headings else look))


def _chosen(kind: str | None, default: str, *others: str) -> str:
    return str(one_of(default, *others)("kind", kind or default))


def _only_table(source: object) -> Draft:
    match source:
        case Invariance():
            return _ladder(source)
        case ClassComparison():
            return _classes(source)
        case pd.DataFrame():
            return Draft(source)
        case pd.Series():
            return Draft(source.to_frame("Value" if source.name is None else source.name))
    raise OptionError(
        f"table() cannot show a {type(source).__name__}. Pass a fit, a mapping of names to fits, what "
        "bootstrap(), compare_classes(), invariance() or pool() returned, or a DataFrame or Series, such as "
        "fit.residuals().cov."
    )


def _bootstrapped(boot: Bootstrap, kind: str, ci: str, look: Look) -> Draft:
    frame = (boot.standardized if kind == "standardized" else boot.estimates)(ci, level=look.level or 0.95)
    errors = (
        f"Standard errors, p-values and {frame.columns.name} intervals came from {boot.kept} bootstrap draws "
        f"of {boot._resampled} (seed {boot.seed})."
    )
    notes = [*drafts.problems({"": boot._analysis}), *map(plain, boot.problems)]
    return drafts.estimates_draft(frame.drop(columns="draws"), boot._analysis, notes, errors)


def _classes(comparison: ClassComparison) -> Draft:
    found = comparison.table
    frame = found[_CLASS_COLUMNS].astype(float).dropna(axis=1, how="all").rename_axis(index="Classes")
    notes = drafts.basis(next(iter(comparison.fits.values()))._analysis)
    if "lr" in frame:
        notes.append(plain("LR = twice the gain in log-likelihood over one class fewer."))
    if "pvalue" in frame:
        notes.append(styled(f"Its *p* is from a parametric bootstrap of up to {found['draws'].max()} draws."))
    notes += [plain(f"{k} class{'es' * (k != 1)}: {note}") for k, note in found["note"].items() if note]
    frame = frame.rename(columns={"smallest": "smallest_share", "lr": "LR"})
    return Draft(frame, "Fit by Number of Classes", notes)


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
