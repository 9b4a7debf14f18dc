"""A least-squares fit of ordinal variables, restated with probit links so that its rows can be scored.

The fit says s = As + e with cov e = S, where s holds the latent responses too. A link needs an error δ for
each response that is independent of all else, and that no path carries on: s = (I - A)⁻¹u + δ, so that
cov u = S - (I - A)·cov δ·(I - A)'. Usually δ is the whole residual. Where residuals covary, or a response
predicts something, δ is the largest share that leaves a covariance matrix, and extra factors supply that.
"""

from collections.abc import Iterator
from dataclasses import replace

import networkx as nx
import numpy as np

from semkit.algebra.dense import Array, Index, Mask, correlation, diagonal, whitening
from semkit.data.sample import Sample
from semkit.errors import ModelError
from semkit.graph.table import Parameter, Status
from semkit.lisrel.moments import Moments
from semkit.lisrel.structure import State, compile_model
from semkit.marginal.families import Cumulative, Family
from semkit.marginal.fitted.frozen import Frozen
from semkit.marginal.links import LINKS
from semkit.messages import listing
from semkit.syntax.statements import Key


def as_probits(state: State, sample: Sample) -> Frozen:
    """Each ordinal variable is divided by the standard deviation of its δ."""
    table, layout = state.structure.table, state.structure.layout
    names = (*layout.observed, *layout.structural)
    is_ordinal = np.isin(np.arange(len(names)), [layout.nodes[name] for name in sample.categories])
    paths, cov = np.zeros((2, len(state.values), len(names), len(names)))
    for matrix, ops in ((paths, ("=~", "~")), (cov, ("~~",))):
        chosen = np.isin(layout.ops, ops)
        matrix[:, layout.target[chosen], layout.source[chosen]] = state.values[:, chosen]
    cov = cov + cov.mT * (1 - np.eye(len(names)))
    if (np.linalg.eigvalsh(correlation(cov)) < -1e-9).any():
        raise ModelError(
            "The solution is improper, so it gives rows no likelihood and no scores. See fit.problems."
        )
    unique, extra = diagonal(cov).copy(), []
    for members, variances, loadings in _shared_errors(paths, cov, is_ordinal, names):
        cov[:, members[:, None], members], unique[:, members] = 0.0, variances
        cov[:, members, members] = variances
        extra += [(members, column) for column in np.moveaxis(loadings, -1, 0)]
    unit = np.where(is_ordinal, np.sqrt(np.abs(unique)), 1.0)
    target, source = layout.target, layout.source
    values = np.where(layout.ops == "~~", cov[:, target, source], state.values / unit[:, target])
    values *= np.where(np.isin(layout.ops, ("=~", "~")), unit[:, source], 1.0)
    stated: dict[Key, Array] = {key: values[:, slot] for key, slot in layout.slots.items() if key[1] != "~*~"}
    factors = [f"`shared error {i + 1}`" for i in range(len(extra))]  # No model can spell such a name.
    for factor, (members, loadings) in zip(factors, extra, strict=True):
        stated[factor, "~~", factor] = np.ones(len(values))
        scaled = zip(members.tolist(), (loadings / unit[:, members]).T, strict=True)
        stated |= {(factor, "=~", names[member]): loading for member, loading in scaled}
    families: dict[str, Family] = {
        name: Cumulative(LINKS["probit"], len(labels)) for name, labels in sample.categories.items()
    }
    linked = {name: tuple(family.shapes(name)) for name, family in families.items()}
    roles = tuple(
        replace(each, latent=(*each.latent, *factors), covariates=sample.given, products={}, linked=linked)
        for each in table.roles
    )
    rows = tuple(
        Parameter(*key, block, Status.FIXED, float(value[block]))
        for block in range(len(roles))
        for key, value in stated.items()
    )
    restated = replace(table, rows=rows, roles=roles, leaders=tuple(range(len(rows))), equalities=())
    structure = compile_model(restated, layout.observed, Moments(np.empty(0), np.empty(0)))
    return Frozen(structure, structure.map.offset, families, sample, acts_by_value=False)


def _shared_errors(
    paths: Array, cov: Array, is_ordinal: Mask, names: tuple[str, ...]
) -> Iterator[tuple[Index, Array, Array]]:
    """Yield each set of k errors that hang together with an ordinal variable's.

    With it come the variances that stay their own, (G, k), and the extra factors' loadings, (G, k, k - 1).
    """
    spread = np.eye(len(names)) - paths * is_ordinal
    for component in nx.connected_components(nx.from_numpy_array(((cov != 0) | (spread != 0)).any(0))):
        members = np.array(sorted(component))
        if not is_ordinal[members].any():
            continue
        own, reach = (matrix[:, members[:, None], members] for matrix in (cov, spread))
        root = whitening(own)
        if not np.isfinite(root).all():
            involved = listing(names[i] for i in members.tolist())
            raise ModelError(
                f"Scores need the residuals of {involved} to have variance of their own, but one has none. "
                "Free it, or fit with estimator='MML'."
            )
        whole = (reach * diagonal(own)[:, None]) @ reach.mT
        share = 1 / np.linalg.eigvalsh(root @ whole @ root.mT)[:, -1:]
        eigenvalues, vectors = np.linalg.eigh(root @ (own - share[..., None] * whole) @ root.mT)
        loadings = np.linalg.solve(root, vectors * np.sqrt(np.maximum(eigenvalues, 0.0))[:, None])
        yield members, share * diagonal(own), np.where(eigenvalues[:, None] > 1e-12, loadings, 0.0)[..., 1:]
