"""Equality across classes: what class_free lets differ, and which latent means that identifies."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

import networkx as nx

from semkit.errors import ModelError, OptionError
from semkit.graph.groups import kind_of
from semkit.graph.paths import Roles, measurement_order
from semkit.graph.table import Parameter, Status
from semkit.messages import Problem, listing
from semkit.mixture.blocks import Classes, is_membership
from semkit.mixture.structure import identities
from semkit.options import GROUP_EQUAL
from semkit.syntax.statements import Key


class ClassTies:
    def __init__(self, classes: Classes, class_free: Collection[str], is_effect_coded: bool = False) -> None:
        """`is_effect_coded`: whether the intercepts of each factor's indicators sum to 0."""
        self._is_effect_coded = is_effect_coded
        self._restated, self._roles = classes.restated, classes.blocks[0].roles
        self._free = set(GROUP_EQUAL if "all" in class_free else class_free)
        self._indicators = {name for names in self._roles.indicators.values() for name in names}
        self._before = causes_of_membership(self._roles)

    def __call__(self, rows: Sequence[Parameter]) -> tuple[list[Parameter], list[tuple[int, int]]]:
        """Return the rows, with latent means and scales freed where identified, and the pairs to tie."""
        rows = self._with_means(list(rows))
        if "lv.variances" in self._free and "loadings" not in self._free:
            rows = [_freed(row) if row.block and self._is_unit_variance(row) else row for row in rows]
        sets: dict[Key, list[int]] = {}
        for i, row in enumerate(rows):
            if not self.differs(row) and row.status is Status.FREE:
                sets.setdefault(row.key, []).append(i)
        return rows, [(first, other) for first, *others in sets.values() for other in others]

    def _words(self, row: Parameter) -> set[str | None]:
        """class_free's words for a parameter."""
        is_location = row.op in ("~1", "|") and row.rhs != "g"
        return {
            kind_of(row, self._roles),
            "means" if is_location and row.lhs not in self._indicators else None,
        }

    def differs(self, row: Parameter) -> bool:
        is_restated = row.key in self._restated[row.block]
        if (row.rhs if row.op == "=~" else row.lhs) in self._before:
            if is_restated:
                raise ModelError(
                    f"Model line {row.line}: {row} cannot differ between classes, because it comes before "
                    "the membership that it helps to predict. State it once, for all classes."
                )
            return False
        return is_restated or not self._free.isdisjoint(self._words(row))

    def _is_unit_variance(self, row: Parameter) -> bool:
        return (
            row.by_default and row.op == "~~" and row.lhs == row.rhs and row.value == 1 and self.differs(row)
        )

    def _with_means(self, rows: list[Parameter]) -> list[Parameter]:
        """Free the factors' means that are identified, and fix the others at 0.

        A mean is identified in class 1 if its indicators' locations are restricted, and in the other classes
        also if they are equal across classes.
        """
        at: dict[tuple[int, str], list[int]] = {}
        for i, row in enumerate(rows):
            if row.op == ("|" if row.lhs in self._roles.thresholds else "~1") and row.rhs != "g":
                at.setdefault((row.block, row.lhs), []).append(i)
        uses = Counter((row.block, row.label) for row in rows if row.label)
        loadings = {(row.block, row.lhs, row.rhs): row for row in rows if row.op == "=~"}
        for factor in measurement_order(self._roles.indicators):
            names = self._roles.indicators[factor]
            for block in range(len(self._restated)):
                (i,) = at[block, factor]
                mean, locations = rows[i], [rows[j] for name in names for j in at.get((block, name), ())]
                if not names or not self.differs(mean) or mean.key in self._restated[block] or mean.label:
                    continue
                # Locations that are equal among indicators restrict nothing that all indicators share alike.
                own = (loadings.get((block, factor, name)) for name in names)
                is_level = {row and row.status is Status.FIXED and row.value for row in own} == {1.0}
                is_identified = any(
                    row.status is Status.FIXED
                    or (uses[block, row.label] > 1 and not is_level)
                    or (block and (not self.differs(row) or _is_shared(row, rows, at)))
                    for row in locations
                )
                is_identified |= (
                    self._is_effect_coded
                    and mean.status is Status.FREE
                    and all(row.op == "~1" for row in locations)
                )
                if mean.by_default and is_identified:
                    rows[i] = _freed(mean)
                elif mean.status is Status.FREE and not is_identified:
                    rows[i] = mean._replace(status=Status.FIXED, value=0.0, by_default=True)
        return rows

    def problems(
        self, rows: Sequence[Parameter], leaders: Sequence[int], asked: Collection[str]
    ) -> Iterator[Problem]:
        if len(self._restated) < 2:
            return
        found = identities(rows, leaders)
        unequal = {key for key, each in found.items() if len(set(each)) > 1}
        if not unequal and all(len(each) == len(self._restated) for each in found.values()):
            raise OptionError(
                "No parameter differs between the classes, so they cannot be told apart. Name some in "
                "class_free=, or restate them in class: blocks."
            )
        words = {word for row in rows if row.key in unequal for word in self._words(row)}
        if idle := sorted(set(asked) - {"all", *words}):
            yield Problem(f"class_free names {listing(idle)}, but the model has none that can differ.")
        tied = (row for row in rows if row.label and not row.block and row.status is Status.FREE)
        if named := [
            f"{r} ({r.label})"
            for r in tied
            if self.differs(r) and r.key not in self._restated[0] and r.key not in unequal
        ]:
            yield Problem(
                f"A single label holds these parameters equal across classes: {listing(named)}. Write c(a1, "
                "a2)* to let a parameter differ, or c(a, a)* to confirm."
            )


def _freed(row: Parameter) -> Parameter:
    return row._replace(status=Status.FREE, value=None, by_default=False)


def _is_shared(row: Parameter, rows: Sequence[Parameter], at: dict[tuple[int, str], list[int]]) -> bool:
    return bool(row.label) and any(rows[i].label == row.label for i in at.get((0, row.lhs), ()))


def causes_of_membership(roles: Roles) -> set[str]:
    """The membership's logits, and every variable that leads to them."""
    logits = [name for name in roles.linked if is_membership(name)]
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from(logits)
    graph.add_edges_from((x, y) for y, names in (roles.predictors | roles.products).items() for x in names)
    graph.add_edges_from((factor, y) for factor, names in roles.indicators.items() for y in names)
    return set(logits).union(*(nx.ancestors(graph, name) for name in logits))
