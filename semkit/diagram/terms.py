"""The parameters that a diagram may show, read from a table of estimates or from a model alone."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from semkit.data.design import label_text
from semkit.errors import ModelError, OptionError
from semkit.graph.blocks import block_labels
from semkit.graph.defaults import block_parameters
from semkit.graph.levels import level_blocks, level_labels, level_parameters, slopes_in
from semkit.graph.paths import path_graph, roles_in
from semkit.graph.table import Parameter, Status
from semkit.messages import counted, listing
from semkit.options import Options
from semkit.syntax.statements import Block, Setting, Statement, Syntax, canonical

_PANEL_WORDS = {"group": "Group", "level": "Level", "latent_class": "Class", "class": "Class"}


class Term(NamedTuple):
    """One parameter, with whatever is known of its value."""

    row: int  # Its position in the estimates
    block: Block  # Its group, level and class
    parameter: Parameter
    est: float = math.nan
    se: float = math.nan
    pvalue: float = math.nan
    ci_lower: float = math.nan
    ci_upper: float = math.nan
    tells_classes_apart: bool = False  # It is a normal variable's intercept, and differs by class.

    @property
    def panel(self) -> str:
        return ", ".join(f"{_PANEL_WORDS[kind]}: {label}" for kind, label in self.block)

    @property
    def is_zero(self) -> bool:
        return self.parameter.status is Status.FIXED and self.parameter.value == 0


def estimated_terms(frame: pd.DataFrame, parameters: Sequence[Parameter]) -> list[Term]:
    """Pair each parameter with its row of estimates() or standardized(). Definitions come after them."""
    kinds = [kind for kind in _PANEL_WORDS if kind in frame]
    records = frame.iloc[: len(parameters)].to_dict("records")
    return [
        Term(
            row,
            tuple((kind, label_text(record[kind])) for kind in kinds),
            parameter._replace(label=record["label"]),
        )._replace(**{column: record[column] for column in Term._fields[3:8]})
        for row, (parameter, record) in enumerate(zip(parameters, records, strict=True))
    ]


def stated_terms(syntax: Syntax, kind: str, means: bool) -> list[Term]:
    """Return what the model states, and the parameters that the fitting function `kind` would add."""
    means = means or kind == "growth" or any(s.op == "~1" for s in syntax.statements)
    options = Options(kind, meanstructure=means, fixed_x=True, parameterization="delta")
    if _is_two_level(syntax):
        found = list(_by_level(syntax, options))
    else:
        found = [(block, row) for block, stated in _blocks(syntax) for row in _with_defaults(stated, options)]
    return [Term(row, block, parameter) for row, (block, parameter) in enumerate(found)]


def chosen_terms(terms: Sequence[Term], only: Mapping[str, Hashable]) -> Sequence[Term]:
    """Keep the terms of one group, level or latent class."""
    for kind, wanted in only.items():
        noun = kind.replace("_", " ")
        labels = [dict(term.block).get(kind) or dict(term.block).get(noun.split()[-1]) for term in terms]
        known = [label for label in dict.fromkeys(labels) if label is not None]
        if not known:
            raise OptionError(
                f"{kind}={wanted!r} was given, but the model has no {noun} to choose. Remove it."
            )
        # Levels that have names count in their order.
        label = (
            dict(zip("12", known, strict=False)).get(str(wanted)) if kind == "level" else label_text(wanted)
        )
        if label not in known:
            raise OptionError(f"There is no {noun} {wanted!r}. Pass {kind}={listing(known, 'or')}.")
        terms = [term for term, own in zip(terms, labels, strict=True) if own == label]
    return terms


def _is_two_level(syntax: Syntax) -> bool:
    """Whether the model is one that gets the defaults of two levels. Other drafts are drawn as written."""
    levels = {dict(s.block).get("level") for s in syntax.statements}
    is_plain = all(s.op not in ("|", "~*~") and "class" not in dict(s.block) for s in syntax.statements)
    return is_plain and len(levels) == 2 and None not in levels


def _by_level(syntax: Syntax, options: Options) -> Iterator[tuple[Block, Parameter]]:
    count = max(len(s.settings) for s in syntax.statements)
    groups = block_labels(syntax) or [str(i + 1) for i in range(count) if count > 1]
    levels = level_labels(syntax)
    for row in level_parameters(level_blocks(syntax, groups), slopes_in(syntax), options):
        group, level = divmod(row.block, 2)
        headers = (("group", groups[group]),) if groups else ()
        yield (*headers, ("level", levels[level])), row._replace(label=row.label or row.equal)


def _blocks(syntax: Syntax) -> Iterator[tuple[Block, list[tuple[Statement, Setting]]]]:
    """Split the statements by block, and by group where c() gives each its own modifiers."""
    statements, labels = syntax.statements, block_labels(syntax)
    count = len(labels) or max(len(s.settings) for s in statements)
    for s in statements:
        if len(s.settings) not in (1, count):
            raise ModelError(
                f"Model line {s.line}: c() gives {len(s.settings)} values, but the model has "
                f"{counted(count, 'group')}. Give one for each group."
            )
    blocks = dict.fromkeys(s.block for s in statements)
    for block in blocks:
        if any(other != block and other[: len(block)] == block for other in blocks):
            continue  # Its statements are shared by the blocks inside it.
        inherited = (s for s in statements if block[: len(s.block)] == s.block)
        own = {canonical(s.lhs, s.op, s.rhs): s for s in inherited}.values()  # A block may restate one.
        named = [labels.index(label) for kind, label in block if kind == "group"]
        for group in named or range(count):
            header = block if named or count == 1 else (("group", str(group + 1)), *block)
            yield header, [(s, _named(s.settings[group % len(s.settings)])) for s in own]


def _named(setting: Setting) -> Setting:
    """A random slope, or a loading read from a column, shows its name as a label would."""
    if setting.data:
        return setting._replace(label=setting.data, fixed=math.nan)
    return setting._replace(label=setting.label or setting.rv or setting.equal)


def _with_defaults(stated: Sequence[tuple[Statement, Setting]], options: Options) -> list[Parameter]:
    roles = roles_in(path_graph(s for s, _ in stated))
    # Without data, only its thresholds show that a variable is ordinal.
    counts = sorted((int(s.rhs[1:]), s.lhs) for s, _ in stated if s.op == "|" and s.rhs != "g")
    roles = replace(roles, thresholds={name: count for count, name in counts})
    if any(s.op == "~~" and s.lhs == s.rhs and s.lhs in roles.thresholds for s, _ in stated):
        options = replace(options, parameterization="theta")
    drawn = [(s, setting) for s, setting in stated if s.op != "~*~" and (s.rhs or s.op != "=~")]
    return block_parameters(drawn, roles, options, 0)


def latent_shapes(syntax: Syntax) -> dict[str, str]:
    """Return the shape of each variable that is not observed."""
    graph = path_graph(syntax.statements)
    latent = [name for name in graph if graph.nodes[name]["latent"]]
    latent += [setting.rv for s in syntax.statements for setting in s.settings if setting.rv]
    composites = [s.lhs for s in syntax.statements if s.op == "<~"]
    return dict.fromkeys(latent, "ellipse") | dict.fromkeys(composites, "hexagon")
