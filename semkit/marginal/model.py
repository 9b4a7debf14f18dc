"""From a job to the blocks, the sample and the families of a model with links."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from semkit.data.columns import Columns
from semkit.data.design import label_text
from semkit.data.rows import Rows
from semkit.data.sample import Sample
from semkit.errors import ModelError, OptionError
from semkit.estimators import refuse_conflicts
from semkit.graph.blocks import Block, blocks_of
from semkit.graph.table import ParameterTable
from semkit.marginal.families import Family, family_of
from semkit.marginal.links import LINKS
from semkit.marginal.sample import COUNTS, linked_sample, with_nominal_order
from semkit.marginal.statements import with_links
from semkit.messages import listing, suggestion
from semkit.options import Options
from semkit.preparation import Job, covariates_in, read
from semkit.syntax.statements import Syntax


class Linkage(NamedTuple):
    sample: Sample
    options: Options  # Resolved
    columns: Columns


def resolved(options: Options, what: str) -> Options:
    """Fill in the defaults of a likelihood that is summed row by row. `what` names the method in errors."""
    is_survey = bool(options.cluster or options.sampling_weights)
    robust = is_survey or options.estimator == "MLR" or str(options.se).startswith("robust")
    refused = {
        "missing='pairwise'": (options.missing == "pairwise", "Use 'fiml' or 'listwise'."),
        "aux=": (options.aux, "Add those variables to the model as outcomes."),
        "parameterization=": (options.parameterization, "Remove it: the link sets each variable's scale."),
        "likelihood='wishart'": (options.likelihood == "wishart", "Remove it."),
        "information='expected'": (options.information == "expected", "Choose 'observed' or 'first.order'."),
        "information='first.order' with robust errors": (
            robust and options.information == "first.order",
            "Remove it.",
        ),
        "se='robust.sem'": (options.se == "robust.sem", "Choose 'robust'."),
        "se='standard' under weights, clusters or MLR": (
            robust and options.se == "standard",
            "Leave it out.",
        ),
        "meanstructure=False": (options.meanstructure is False, "Remove it: means are always modelled."),
        "fixed_x=False": (options.fixed_x is False, "To model a covariate x as normal, add x ~~ x."),
        "conditional_x=False": (
            options.conditional_x is False,
            "To model a covariate x as normal, add x ~~ x.",
        ),
    }
    refuse_conflicts(what, refused)
    return replace(
        options,
        estimator=options.estimator or "MML",
        link=options.link or "logit",
        se="none" if options.se == "none" else "robust.huber.white" if robust else "standard",
        test="yuan.bentler.mplus" if robust else "standard",
        information=options.information or ("first.order" if options.estimator == "MLF" else "observed"),
        meanstructure=True,
        fixed_x=True,
        conditional_x=False,
        discrepancy="marginal",
    )


def read_linked(job: Job, what: str) -> Linkage:
    """Read the rows. The options come back with every linked variable in `family`."""
    options, frame, stated = resolved(job.options, what), job.rows_for(what), dict(job.options.family)
    columns, explained = Columns(frame.columns), _explained(job.syntax)
    _require_declarable(stated, options, explained)
    columns.require(dict.fromkeys(stated, "family="))
    frame = with_nominal_order(frame, [name for name, kind in stated.items() if kind == "nominal"])
    more = [name for name, kind in stated.items() if _has_categories(kind)]
    if more and options.ordered is not True:
        options = replace(options, ordered=(*(options.ordered or ()), *more))
    blocks, rows, facts, columns = read(_without_categories(job.syntax, stated), frame, options)
    if len(blocks) < 2 and (options.group_equal or options.group_partial):
        raise OptionError("group_equal and group_partial need at least two groups. Pass group='column'.")
    kinds = dict.fromkeys(facts.ordinal, "ordinal") | stated
    kinds = {name: kinds[name] for name in rows.wanted.places if kinds.get(name, "normal") != "normal"}
    _require_applicable(job.options.link, options, kinds)
    _require_binary_parts(rows, kinds, frame, columns)
    categorical = {name: frame[columns[name]] for name, kind in kinds.items() if _has_categories(kind)}
    sample = linked_sample(rows, kinds, categorical, covariates_in(blocks), options.missing == "listwise")
    missing = options.missing or ("fiml" if rows.gaps else None)
    options = replace(options, missing=missing, ordered=tuple(categorical), family=tuple(kinds.items()))
    return Linkage(sample, options, columns)


def _has_categories(kind: str) -> bool:
    return kind not in (*COUNTS, "normal")


def _require_applicable(link: str | None, options: Options, kinds: Mapping[str, str]) -> None:
    """`link` is as the user gave it, and `kinds` are the linked variables' families."""
    if kinds and options.bounds in ("standard", "wide"):
        raise OptionError(
            f"bounds={options.bounds!r} rests on observed variances, which say nothing of variables with "
            "links. Choose 'pos.var', or bound single parameters with lower() and upper()."
        )
    if link and not {"ordinal", "guessing"} & set(kinds.values()):
        raise OptionError("link= applies to ordinal variables, and there are none. Name them in ordered=.")
    logits = [name for name, kind in kinds.items() if kind in ("nominal", "partial_credit")]
    if link == "probit" and logits:
        raise OptionError(
            f"link='probit' does not apply to {listing(logits)}, whose family has logits. Remove it."
        )


def _require_binary_parts(
    rows: Rows, kinds: Mapping[str, str], frame: pd.DataFrame, columns: Columns
) -> None:
    """A linked variable can be a later part of a product, if it has only two values."""
    for product, parts in rows.wanted.products.items():
        if any(x == parts[0] or frame[columns[x]].nunique() > 2 for x in parts if x in kinds):
            raise ModelError(
                f"The product {product} involves a variable with a link. Make it a column of its own."
            )


def _explained(syntax: Syntax) -> list[str]:
    latent = {s.lhs for s in syntax.statements if s.op == "=~"}
    ends = (
        name for s in syntax.statements for name in {"=~": [s.rhs], "~~": [s.lhs, s.rhs]}.get(s.op, [s.lhs])
    )
    return [name for name in dict.fromkeys(ends) if name and name not in latent]


def _require_declarable(stated: Mapping[str, str], options: Options, explained: Sequence[str]) -> None:
    for name, kind in stated.items():
        if name not in explained:
            advice = suggestion(
                name, explained, "A covariate has no distribution in the model; remove it from family=."
            )
            raise OptionError(
                f"family= names {name!r}, which is no observed variable that the model explains. {advice}"
            )
        is_named = isinstance(options.ordered, tuple) and name in options.ordered
        disagree = options.ordered is False if _has_categories(kind) else is_named
        if disagree:
            raise OptionError(
                f"ordered= and family= disagree about {name}, whose family is {kind!r}. Remove one."
            )


def _without_categories(syntax: Syntax, stated: Mapping[str, str]) -> Syntax:
    """Statements about one category of a nominal variable, such as `y[2]`, name no column."""
    prefixes = tuple(f"{name}[" for name, kind in stated.items() if kind == "nominal")
    kept = (s for s in syntax.statements if not (s.lhs.startswith(prefixes) or s.rhs.startswith(prefixes)))
    return replace(syntax, statements=tuple(kept))


def families_of(options: Options, categories: Mapping[str, Sequence[Hashable]]) -> dict[str, Family]:
    """The linked variables' families, given resolved options."""
    link = LINKS[str(options.link)]
    return {
        name: family_of(kind, link, tuple(map(label_text, categories.get(name, ()))))
        for name, kind in options.family
    }


def linked_blocks(
    syntax: Syntax, families: Mapping[str, Family], sample: Sample, labels: Sequence[Hashable]
) -> list[Block]:
    """The blocks for these group labels, with the roles that links give their variables."""
    own = {
        line.variable: (*family.shapes(name), *line.less)
        for name, family in families.items()
        for line in family.lines(name)  # The last line of a variable has all its thresholds.
    }
    thresholds = {
        name: count
        for name, keys in own.items()
        if (count := sum(rhs[0] == "t" and op == "|" for _, op, rhs in keys))
    }
    blocks = []
    for block in blocks_of(with_links(syntax, families), labels):
        roles = block.roles
        for name in roles.observed:
            if name not in own and name not in sample.variables:
                raise ModelError(
                    f"{name} is no category of a nominal variable. {suggestion(name, own)}".strip()
                )
        products = [name for name in roles.products if name in roles.observed]
        _require_plain_products(block)
        roles = replace(
            roles,
            linked=own,
            thresholds=thresholds,
            covariates=tuple(dict.fromkeys((*roles.covariates, *products))),
            outcomes=tuple(name for name in roles.outcomes if name not in own),
            exogenous_factors=tuple(name for name in roles.exogenous_factors if name not in roles.products),
        )
        blocks.append(block._replace(roles=roles))
    return blocks


def _require_plain_products(block: Block) -> None:
    """A product has no distribution of its own: it follows from its parts."""
    for s, _ in block.stated:
        if s.lhs_parts or (s.parts and s.op != "~"):
            raise ModelError(
                f"Model line {s.line}: here a product can only be a predictor. Remove {s.lhs} {s.op} {s.rhs}."
            )
        if s.rhs in block.roles.latent and (absent := [part for part in s.parts if part not in block.graph]):
            raise ModelError(
                f"Model line {s.line}: {s.rhs} needs {absent[0]} as a predictor too. Add it, if need be as "
                f"0*{absent[0]}."
            )


def with_link_errors(table: ParameterTable, options: Options) -> ParameterTable:
    """An ordinal variable's latent response has the link's variance, which standardized values need.

    A nominal variable stands in the matrices through its categories, and is itself an empty row.
    """
    errors = dict.fromkeys(("ordinal", "guessing"), LINKS[str(options.link)].variance) | {"nominal": 0.0}
    return replace(
        table, constants={(y, "~~", y): errors[kind] for y, kind in options.family if kind in errors}
    )
