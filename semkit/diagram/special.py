"""Variables that are neither plain boxes nor factors: counts, nominal ones, products and the class."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from semkit.diagram.content import Kind, Link, Panel, Variable
from semkit.diagram.style import Style
from semkit.diagram.terms import Term
from semkit.marginal.families import MEMBERSHIP
from semkit.marginal.sample import COUNTS
from semkit.syntax.statements import Key, Syntax

NO_ROW = -1  # Of a link that is no parameter

_CAPTIONS = {
    "count": "Paths to counts are on the log scale.",
    "nominal": "Paths to a nominal variable have a logit for each category, against the first.",
    "product": "An ellipse with × is the product of the variables that point to it.",
    "class": "The class points to what has another mean, intercept or threshold in each class.",
    "membership": "Paths to the class have a logit for each class, against class 1.",
}


@dataclass(frozen=True, slots=True)
class Special:
    families: Mapping[str, str] = field(default_factory=dict)  # Of the variables with links
    products: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # The latent ones' parts
    has_classes: bool = False
    by_class: Sequence[str] = ()  # What has another location in each class

    def whole(self, name: str) -> tuple[str, str]:
        """Split y[2] into a nominal variable and its category; any other name has none."""
        nominal = [y for y, kind in self.families.items() if kind == "nominal"]
        for variable in [*nominal, *[MEMBERSHIP] * self.has_classes]:
            if name.startswith(f"{variable}[") and name.endswith("]"):
                return variable, name[len(variable) + 1 : -1]
        return name, ""

    def marked(self, terms: Sequence[Term]) -> list[Term]:
        """A picture of profiles is for the means. Logits are better read in a table."""
        normal = {name for name in self.by_class if self.whole(name)[0] not in (*self.families, MEMBERSHIP)}
        return [term._replace(tells_classes_apart=term.parameter.lhs in normal) for term in terms]


def special_in(terms: Sequence[Term], syntax: Syntax, families: Mapping[str, str]) -> Special:
    latent = {s.lhs for s in syntax.statements if s.op == "=~"}
    products = {s.rhs: s.parts for s in syntax.statements if not latent.isdisjoint(s.parts)}
    locations: dict[Key, set[float]] = {}
    for term in terms:
        if "latent_class" in dict(term.block) and term.parameter.op in ("~1", "|"):
            locations.setdefault(term.parameter.key, set()).add(term.est)
    by_class = dict.fromkeys(lhs for (lhs, _, _), values in locations.items() if len(values) > 1)
    return Special(families, products, bool(locations), tuple(by_class))


def redrawn(panels: Sequence[Panel], special: Special, style: Style) -> list[Panel]:
    """Give each special variable its own look. Classes that would be drawn alike share a panel."""
    first, *others = drawn = [_redrawn(panel, special, style) for panel in panels]
    if special.has_classes and others and all(_look(other) == _look(first) for other in others):
        return [replace(first, title="All classes")]
    return drawn


def _look(panel: Panel) -> tuple[object, ...]:
    return panel.variables, [link._replace(row=NO_ROW) for link in panel.links]


def _redrawn(panel: Panel, special: Special, style: Style) -> Panel:
    variables, links = _folded(panel, special, style)
    features = {"membership"} if special.has_classes and any(x.target == MEMBERSHIP for x in links) else set()
    for name in (name for name in variables if special.families.get(name) in COUNTS):
        # A negative binomial's y ~~ y is its dispersion, and no residual variance.
        own = [x for x in links if x.target == name and x.kind in (Kind.RESIDUAL, Kind.VARIANCE)]
        shown = [f"α = {x.text}".replace("\n", " ") for x in own if x.text and style.show != "standardized"]
        variables[name] = variables[name]._replace(detail="\n".join(["count", *shown]))
        links = [link for link in links if link not in own]
        features.add("count")
    for name, parts in ((name, parts) for name, parts in special.products.items() if name in variables):
        text = style.names.get(name, " × ".join(style.names.get(part, part) for part in parts))
        variables[name] = variables[name]._replace(text=text)
        links = [x for x in links if name not in (x.source, x.target) or x.kind is Kind.REGRESSION]
        links += [Link(Kind.REGRESSION, x, name, "", True, NO_ROW) for x in variables if x in parts]
        features.add("product")
    if arrows := list(_class_arrows(variables, special)):
        variables.setdefault(MEMBERSHIP, _membership(style))
        links += arrows
        features.add("class")
    elif special.has_classes and "membership" not in features:
        variables.pop(MEMBERSHIP, None)
    if any(special.families.get(x.target) == "nominal" and x.text for x in links):
        features.add("nominal")
    keys = tuple(text for feature, text in _CAPTIONS.items() if feature in features)
    return replace(panel, variables=variables, links=tuple(links), keys=keys)


def _folded(panel: Panel, special: Special, style: Style) -> tuple[dict[str, Variable], list[Link]]:
    """A nominal variable is one box, and an edge into it has a line of text for each category."""
    variables = {}
    for name, variable in panel.variables.items():
        whole, category = special.whole(name)
        if category and whole in special.families:
            variable = Variable(whole, style.names.get(whole, whole), "rectangle", detail="nominal")
        variables[whole] = _membership(style) if category and whole not in special.families else variable
    links: dict[object, Link] = {}
    for link in panel.links:
        target, category = special.whole(link.target)
        if not category:
            links[link] = link
            continue
        source, text = special.whole(link.source)[0], link.text.replace("\n", " ")
        own = link._replace(source=source, target=target, text=text and f"{category}: {text}")
        if earlier := links.get(key := (link.kind, source, target)):
            lines = "\n".join(filter(None, (earlier.text, own.text)))
            own = earlier._replace(text=lines, fixed=earlier.fixed and own.fixed)
        links[key] = own
    return variables, list(links.values())


def _membership(style: Style) -> Variable:
    return Variable(MEMBERSHIP, style.names.get(MEMBERSHIP, MEMBERSHIP), "ellipse")


def _class_arrows(variables: Mapping[str, Variable], special: Special) -> Iterator[Link]:
    for name in dict.fromkeys(special.whole(name)[0] for name in special.by_class):
        if name in variables and name != MEMBERSHIP:
            kind = Kind.LOADING if variables[name].shape == "rectangle" else Kind.REGRESSION
            yield Link(kind, MEMBERSHIP, name, "", False, NO_ROW)
