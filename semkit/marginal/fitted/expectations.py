"""Each row's posterior means and variances, on rules that get finer until the row's results settle."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from semkit.algebra.dense import Array, Mask
from semkit.errors import SemkitWarning
from semkit.lisrel.layout import Layout
from semkit.marginal.fitted.interpolated import InterpolatingIntegrand
from semkit.marginal.fitted.targets import alone, polynomials, response_moments
from semkit.marginal.likelihood.axes import NEGLIGIBLE
from semkit.marginal.likelihood.integration import Fineness, rule_for
from semkit.marginal.likelihood.plan import Branch, Linked, Plan
from semkit.marginal.likelihood.posterior import Posterior
from semkit.marginal.likelihood.reduced import Reduced
from semkit.marginal.likelihood.rules import Rule, basis_at, gauss_hermite
from semkit.marginal.likelihood.sweep import Stratum

# The change from one rule to the next, in posterior standard deviations, that ends the refining. The finer
# rule's results are kept, and their error is a small part of the change.
_SETTLED = {1: 5e-4, 2: 2e-3, 3: 5e-3}
_SETTLED_DEEP = 0.02
_DOUBTFUL = 0.05
_DEEP = 4  # From this many dimensions on, each further level costs several times more.


class ByClass(NamedTuple):
    """t targets in each of C classes."""

    mean: Array  # (C, t, n)
    variance: Array  # (C, t, n)
    shares: Array  # (C, 1, n)

    def mixed(self) -> Array:
        """Return the means and standard deviations over the classes, (2, t, n)."""
        mean = (self.shares * self.mean).sum(0)
        between = np.where(np.isinf(self.mean), 0.0, self.mean - mean) ** 2
        return np.array([mean, np.sqrt((self.shares * (self.variance + between)).sum(0))])


class Targets(NamedTuple):
    normal: Sequence[str]  # Latent variables count as these.
    linked: Mapping[str, Array]  # Each with its columns' category scores, (columns, categories)


def expectations(targets: Targets, layout: Layout, stratum: Stratum, reduced: Reduced) -> ByClass:
    stratum = replace(stratum, plan=_with_every_axis(stratum.plan))
    depth = stratum.plan.depth
    fineness = Fineness(0 if depth >= _DEEP else 1)
    rule = rule_for(stratum.plan, reduced, stratum.patterns, fineness)
    result = _on_rule(targets, layout, stratum, reduced, rule)
    open_rows, before = np.arange(len(stratum.patterns.weights)), result.mixed()
    while depth and len(open_rows):
        rest = replace(stratum, patterns=stratum.patterns.among(open_rows))
        if depth < _DEEP or rule.is_shared:
            finer_rule = rule_for(rest.plan, reduced, rest.patterns, fineness.finer())
        else:  # No grid could compete, and the rows' modes are known.
            points = [gauss_hermite(fineness.finer().count(depth))] * len(rule.points)
            finer_rule = Rule(points, rule.centre[..., open_rows], rule.spread[..., open_rows])
        finer = _on_rule(targets, layout, rest, reduced, finer_rule)
        for whole, part in zip(result, finer, strict=True):
            whole[..., open_rows] = part
        after = finer.mixed()
        # What is known exactly changes by rounding error only.
        unit = after[1] + 1e-6 * np.abs(after[0]) + 1e-300
        change = np.fmax.reduce(np.abs(after - before) / unit, axis=(0, 1), initial=0.0)
        if fineness.is_last(depth):
            _warn_if_doubtful(change.max())
            break
        moved = change > _SETTLED.get(depth, _SETTLED_DEEP)
        open_rows, before, fineness = open_rows[moved], after[..., moved], fineness.finer()
    return result


def _warn_if_doubtful(change: float) -> None:
    if change > _DOUBTFUL:
        warnings.warn(
            f"The finest rule of integration still moved some rows' results by {change:.2f} of their "
            "standard deviation. For scores, method='map' needs no integration.",
            SemkitWarning,
            stacklevel=2,
        )


def _with_every_axis(plan: Plan) -> Plan:
    """The likelihood has no integral over an axis that nothing observed depends on, but a target may."""
    used = {axis for branch in plan.root.walk() for axis in branch.path}
    idle = (Branch((axis,), (), ()) for axis in range(len(plan.axes)) if axis not in used)
    return replace(plan, root=plan.root._replace(children=(*plan.root.children, *idle)))


def _on_rule(targets: Targets, layout: Layout, stratum: Stratum, reduced: Reduced, rule: Rule) -> ByClass:
    moments, parts = _TargetMoments(targets, layout, stratum, reduced), []
    for chunk in InterpolatingIntegrand(stratum, reduced, rule).chunks():
        parts.append((*moments.of(chunk.posterior, chunk.rows), chunk.shares[0][:, None]))
    return ByClass(*(np.concatenate(each, -1) for each in zip(*parts, strict=True)))


class _TargetMoments:
    """A target is a sum of parts, each in the branch of its innermost axis.

    Branches side by side are independent given those above, so the law of total variance gives the variance
    one axis at a time.
    """

    def __init__(self, targets: Targets, layout: Layout, stratum: Stratum, reduced: Reduced) -> None:
        self._plan, self._inputs, self._flat = stratum.plan, stratum.patterns.inputs, reduced.flat
        self._normal = polynomials(targets.normal, layout, self._plan, reduced, stratum.patterns)
        self._scores = targets.linked
        sizes = [len(targets.normal), *map(len, targets.linked.values())]
        ends, self._size = np.cumsum(sizes).tolist(), sum(sizes)
        self._spans = {name: slice(ends[i], ends[i + 1]) for i, name in enumerate(targets.linked)}
        inputs, branches = len(self._inputs), list(self._plan.root.walk())
        self._columns: dict[tuple[int, ...], list[int]] = {branch.path: [] for branch in branches}
        self._unreached = np.zeros((self._size, 1))
        for column in np.flatnonzero(self._normal.coefficients.any((0, 1, 3))).tolist():
            axes = {i - inputs for i in self._plan.basis[column] if i >= inputs}
            if homes := [branch.path for branch in branches if axes <= set(branch.path)]:
                self._columns[homes[0]].append(column)
            else:  # A product across branches, on which nothing observed depends
                self._unreached[self._normal.coefficients[:, :, column].any((0, 2))] = np.nan
        self._terms = {
            branch.path: [
                alone(term, name)
                for term in branch.terms
                for name in term.names
                if isinstance(term, Linked) and name in targets.linked
            ]
            for branch in branches
        }
        # The targets that have a part in each branch or below it. Deep down, where nodes are many, few do.
        own = {branch.path: self._with_parts(branch.path) for branch in branches}
        self._live = {
            branch.path: np.flatnonzero(np.any([own[below.path] for below in branch.walk()], 0))
            for branch in branches
        } | {(): np.arange(self._size)}

    def _with_parts(self, path: tuple[int, ...]) -> Mask:
        has_part, sizes = np.zeros(self._size, dtype=bool), np.abs(self._normal.coefficients).max((0, 3))
        # The Cholesky factor leaves rounding error where a factor does not depend on a later axis.
        counts = sizes > NEGLIGIBLE * sizes[:, 1:].max(1, initial=0.0, keepdims=True)
        has_part[: len(sizes)] = counts[:, self._columns[path]].any(1)
        for term in self._terms[path]:
            has_part[self._spans[term.names[0]]] = True
        return has_part

    def of(self, root: Posterior, rows: slice) -> tuple[Array, Array]:
        """Return the means and variances (B, t, n)."""
        normal, shape = self._normal, (len(self._flat), self._size, root.log.shape[-1])
        mean, variance = (np.broadcast_to(x[:, :, 0], shape) + self._unreached for x in self._at(root, rows))
        mean[:, : normal.shifts.shape[1]] += normal.shifts[..., rows]
        variance[:, : normal.shifts.shape[1]] += normal.of_rows(normal.variances, rows)
        return mean, np.maximum(variance, 0.0)

    def _at(self, branch: Posterior, rows: slice) -> tuple[Array, Array]:
        """The moments of the parts from this branch down, given the A nodes above, (B, live, A, n or 1)."""
        mean, variance = self._own(branch, rows)
        for child in branch.children:
            below = (self._widened(x, child.path, branch.path) for x in self._at(child, rows))
            mean, variance = mean + next(below), variance + next(below)
        if not branch.path:
            return mean, variance
        batch, above, count = branch.log.shape
        given = branch.weights(np.ones((1, above, 1))).reshape(batch, above, -1, count)
        average = _averaged(mean, given)
        return average, _averaged(variance + mean**2, given) - average**2

    def _widened(self, values: Array, path: tuple[int, ...], above: tuple[int, ...]) -> Array:
        """Put the values of one branch's live targets among those of the branch above."""
        result = np.zeros((len(values), len(self._live[above]), *values.shape[2:]))
        result[:, np.searchsorted(self._live[above], self._live[path])] = values
        return result

    def _own(self, branch: Posterior, rows: slice) -> tuple[Array, Array]:
        """The parts that belong to this branch, at its Q nodes, (B, live, Q, n or 1)."""
        inputs, nodes, columns = self._inputs[:, rows], branch.nodes, self._columns[branch.path]
        count, live = nodes.log_weights.shape[1], self._live[branch.path]
        basis = basis_at([self._plan.basis[i] for i in columns], inputs, nodes.axes, count)
        coefficients = self._normal.coefficients[:, live[live < self._normal.coefficients.shape[1]]]
        normal = np.einsum("btfn,bfqn->btqn", self._normal.of_rows(coefficients[:, :, columns], rows), basis)
        if not self._scores:
            return normal, np.zeros((1, 1, 1, 1))
        parts = np.zeros((2, len(self._flat), len(live), count, inputs.shape[1]))
        parts[0, :, : normal.shape[1]] = normal
        for term in self._terms[branch.path]:
            basis, (name,) = basis_at(term.basis, inputs, nodes.axes, count), term.names
            at = slice(*np.searchsorted(live, [self._spans[name].start, self._spans[name].stop]))
            parts[:, :, at] = response_moments(term, self._flat, basis, self._scores[name])
        return parts[0], parts[1]


def _averaged(values: Array, given: Array) -> Array:
    """Average (B, t, Q, n or 1) over the last axis of the path, whose probabilities are (B, A, Q/A, n)."""
    values = values.reshape(*values.shape[:2], *given.shape[1:3], values.shape[-1])
    if values.shape[-1] == 1:
        return (values[..., 0].swapaxes(1, 2) @ given).swapaxes(1, 2)
    return np.asarray(np.einsum("btarn,barn->btan", values, given))
