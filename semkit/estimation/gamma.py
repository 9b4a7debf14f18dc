"""Γ, the asymptotic covariance of one block's statistics, formed only where that is the cheaper way."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Protocol

import numpy as np

from semkit.algebra.dense import Array, diagonal, unit_scale

_PANEL = 2**22  # Numbers in a panel of rows: enough for matrix products to run at full speed
_KEPT = 2**27  # The most numbers (1 GB) that are kept in memory instead of being worked out again


class Gamma(Protocol):
    def __matmul__(self, columns: Array) -> Array: ...

    def trace(self, weigh: Callable[[Array], Array] | None = None) -> float:
        """tr(Γ), or tr(WΓ) for the function that multiplies by W."""

    def trace_of_square(self) -> float: ...

    def standardize(self) -> Array:
        """Rescale Γ, in place because of its size, to a unit diagonal; return the factors (d,) for that."""


def panels(chunks: Iterable[Array], least: int = _PANEL) -> Iterator[Array]:
    """Join chunks (d, ·) side by side until they hold at least this many numbers."""
    pending: list[Array] = []
    for chunk in chunks:
        pending.append(chunk)
        if sum(part.size for part in pending) >= least:
            yield np.concatenate(pending, axis=1)
            pending = []
    if pending:
        yield np.concatenate(pending, axis=1)


def gram(chunks: Iterable[Array]) -> Array:
    """Return Σ ZZ' over chunks Z (d, units)."""
    joined = panels(chunks)
    first = next(joined)
    total = first @ first.T
    for panel in joined:
        total += panel @ panel.T
    return total


def sum_of_squares(array: Array) -> float:
    return float(np.einsum("ij,ij->", array, array))


class DenseGamma:
    def __init__(self, matrix: Array) -> None:
        self.matrix = matrix

    def __matmul__(self, columns: Array) -> Array:
        return self.matrix @ columns

    def trace(self, weigh: Callable[[Array], Array] | None = None) -> float:
        if weigh is None:
            return float(np.trace(self.matrix))
        starts = range(0, len(self.matrix), 256)
        return sum(float(np.trace(weigh(self.matrix[:, i : i + 256]), -i)) for i in starts)

    def trace_of_square(self) -> float:
        return sum_of_squares(self.matrix)

    def standardize(self) -> Array:
        scale = unit_scale(diagonal(self.matrix))
        self.matrix *= scale
        self.matrix *= scale[:, None]
        return scale


class CasewiseGamma:
    """Γ = Σ ZZ', kept as its chunks Z (d, units)."""

    def __init__(self, chunks: Callable[[], Iterable[Array]], size: int) -> None:
        self._chunks = chunks
        self._kept = list(panels(chunks())) if size <= _KEPT else []
        self._scale: Array | float = 1.0

    def _all(self) -> Iterable[Array]:
        return self._kept or (panel * self._scale for panel in panels(self._chunks()))

    def standardize(self) -> Array:
        scale = unit_scale(np.sum([np.einsum("ij,ij->i", panel, panel) for panel in self._all()], axis=0))
        self._scale = scale[:, None]
        for panel in self._kept:
            panel *= self._scale
        return scale

    def __matmul__(self, columns: Array) -> Array:
        product = np.zeros_like(columns)
        for panel in self._all():
            product += panel @ (panel.T @ columns)
        return product

    def trace(self, weigh: Callable[[Array], Array] | None = None) -> float:
        if weigh is None:
            return sum(map(sum_of_squares, self._all()))
        return sum(float(np.einsum("ij,ij->", panel, weigh(panel))) for panel in self._all())

    def trace_of_square(self) -> float:
        return self._trace_of_square

    @cached_property
    def _trace_of_square(self) -> float:
        """‖ZZ'‖ = ‖Z'Z‖, which is summed over the pairs of panels."""
        total = 0.0
        for i, panel in enumerate(self._all()):
            total += sum_of_squares(panel.T @ panel)
            total += sum(
                2 * sum_of_squares(panel.T @ other) for _, other in zip(range(i), self._all(), strict=False)
            )
        return total
