"""The discrepancies of many draws as one, on a leading axis.

ML on complete data needs only each draw's moments, which are matrix products. Every other estimator is
set up draw by draw, exactly as for a fit, and its misfits are stacked.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, cast

import numpy as np

from semkit.algebra.dense import Array, Index, cholesky, diagonal, outer, plus_diagonal, unit_scale
from semkit.data.frames import resummarised
from semkit.data.ordinal import with_latent_statistics
from semkit.data.sample import Sample
from semkit.errors import DataError
from semkit.estimation.catalogue import DISCREPANCIES
from semkit.estimation.discrepancy import Discrepancy
from semkit.estimation.least_squares import LeastSquares
from semkit.estimation.normal import Normal
from semkit.estimation.objective import MomentObjective
from semkit.estimation.setting import Setting
from semkit.graph.table import Status
from semkit.inference.residuals import raw
from semkit.lisrel.moments import Moments
from semkit.lisrel.structure import Structure
from semkit.resampling.stacks import Stack
from semkit.resampling.units import Units

_COLLINEAR = "Some variable is constant, or a linear combination of others."


class Batch(Protocol):
    """B draws."""

    @property
    def sample(self) -> Sample:
        """Their sizes and moments, with a leading axis."""

    def discrepancy(self, which: Index | int) -> Discrepancy:
        """That of some draws, with a leading axis, or of one without."""


def batch_of(
    setting: Setting, units: Units, counts: Index, exactly: bool, shift: Moments | None
) -> tuple[Batch | None, list[str]]:
    """Return the draws (B, U) that can be fitted, if any, and for each draw why it cannot, or ''.

    `exactly` asks for the saturated moments of incomplete data. `shift` is taken from the statistics of
    ordinal draws, whose weights stay their own.
    """
    if DISCREPANCIES[setting.options.discrepancy] == Normal.of:
        return _of_moments(setting, units, counts)
    options = replace(setting.options, se="none", test="standard")
    samples, discrepancies, faults = [], [], []
    for draw in counts:
        try:
            sample = units.resampled(setting.sample, draw)
            sample = (
                with_latent_statistics(sample)
                if sample.latent
                else resummarised(sample, options.missing, exactly)
            )
            discrepancy = DISCREPANCIES[options.discrepancy](Setting(sample, options, setting.fixed))
        except DataError as error:
            faults.append(str(error))
        else:
            samples.append(sample)
            discrepancies.append(discrepancy if shift is None else _recentred(discrepancy, shift))
            faults.append("")
    return _Separate(samples, discrepancies) if samples else None, faults


def _recentred(squares: Discrepancy, shift: Moments) -> LeastSquares:
    assert isinstance(squares, LeastSquares)
    return replace(squares, target=raw(squares.target, shift))


def objective_of(structure: Structure, discrepancy: Discrepancy) -> MomentObjective:
    """Give the model the moments that it takes from the sample, such as those of fixed covariates."""
    copied = [i for i, row in enumerate(structure.table.rows) if row.status is Status.SAMPLE]
    if not copied:
        return MomentObjective(structure, discrepancy)
    layout, mapping, (cov, mean, *_) = structure.layout, structure.map, discrepancy.joint
    variable = np.zeros(len(layout.observed) + len(layout.structural), np.intp)
    variable[[layout.nodes[name] for name in layout.observed]] = np.arange(len(layout.observed))
    target, source = variable[layout.target], variable[layout.source]
    moments = np.where(layout.ops == "~1", mean[..., target], cov[..., target, source])
    is_copied = np.isin(np.arange(mapping.offset.size), mapping.cells[copied]).reshape(mapping.offset.shape)
    is_given = np.isin(layout.target, structure.given + len(layout.observed))
    mapping = replace(mapping, offset=np.where(is_copied & ~is_given, moments, mapping.offset))
    given_moments = np.where(is_copied & is_given, moments, 0.0)
    return MomentObjective(replace(structure, map=mapping, given_moments=given_moments), discrepancy)


def _mapped(samples: Sequence[Sample], join: Callable[[list[Array]], Array]) -> Sample:
    """Return a sample without rows, whose every size and moment is made of those of the samples."""
    parts = {
        name: (
            join([s.part_moments[name][0] for s in samples]),
            join([s.part_moments[name][1] for s in samples]),
        )
        for name in samples[0].part_moments
    }
    nobs, mean, cov = (join([getattr(s, field) for s in samples]) for field in ("nobs", "mean", "cov"))
    return replace(samples[0], nobs=nobs, mean=mean, cov=cov, part_moments=parts, cases=())


@dataclass(frozen=True, eq=False)
class _Together:
    setting: Setting

    @property
    def sample(self) -> Sample:
        return self.setting.sample

    def discrepancy(self, which: Index | int) -> Normal:
        return Normal.of(replace(self.setting, sample=_mapped([self.sample], lambda one: one[0][which])))


def _of_moments(setting: Setting, units: Units, counts: Index) -> tuple[Batch | None, list[str]]:
    sample, blocks = setting.sample, []
    multiples = counts / units.copies
    with np.errstate(all="ignore"):
        for cases, rows, present in zip(sample.cases, units.of_rows, sample.present, strict=True):
            times = multiples[:, rows]
            shares = times if cases.weights is None else times * cases.weights
            shares = shares / shares.sum(-1, keepdims=True)
            # The rows are centred, so that large means cost no precision here.
            shift = shares @ cases.values.T
            cov = (shares[:, None] * cases.values) @ cases.values.T - outer(shift)
            nobs = times.sum(-1) if cases.frequency is None else times @ cases.frequency
            blocks.append((nobs, cases.origin + shift, plus_diagonal(cov, 1.0 * ~present)))
        nobs, mean, cov = (np.stack(part, 1) for part in zip(*blocks, strict=True))
        in_units = cov * outer(unit_scale(diagonal(sample.cov)))
        usable = np.asarray((diagonal(cholesky(in_units)) ** 2 > 1e-12).all((-2, -1)))
    parts = {}
    for name, moments in sample.part_moments.items():
        if name in sample.variables:
            i = sample.variables.index(name)
            moments = mean[..., i], cov[..., i, i]
        parts[name] = np.broadcast_to(moments[0], nobs.shape), np.broadcast_to(moments[1], nobs.shape)
    drawn = _mapped(
        [replace(sample, nobs=nobs, mean=mean, cov=cov, part_moments=parts)], lambda one: one[0][usable]
    )
    batch = _Together(replace(setting, sample=drawn)) if usable.any() else None
    return batch, ["" if is_usable else _COLLINEAR for is_usable in usable.tolist()]


@dataclass(frozen=True, eq=False)
class _Separate:
    samples: Sequence[Sample]
    discrepancies: Sequence[Discrepancy]

    @property
    def sample(self) -> Sample:
        return _mapped(self.samples, np.array)

    def discrepancy(self, which: Index | int) -> Discrepancy:
        if isinstance(which, int):
            return self.discrepancies[which]
        return cast(Discrepancy, Stack([self.discrepancies[i] for i in which]))
