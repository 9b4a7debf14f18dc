"""One HTML file that tells all about a fit, needs nothing else and holds no respondent's row."""

from base64 import b64encode
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from semkit.inference.analysis import Analysis
from semkit.privacy import without_extremes
from semkit.publishing import drafts
from semkit.publishing.figures import Picture, pictures
from semkit.publishing.frames import Draft, grid_of
from semkit.publishing.html import page, text, to_html
from semkit.publishing.methods import methods_paragraph
from semkit.publishing.options import Look
from semkit.results.document import section_html
from semkit.results.summary import summary
from semkit.results.tables import NOT_CONVERGED

_STYLE = """
h1 { font-size: 1.7em; margin-bottom: .2em; }
h2 { font-size: 1.25em; margin-top: 1.8em; break-after: avoid; }
nav a { margin-right: 1em; color: #0b5394; }
.problems { border-left: 4px solid #b3261e; background: #fdf3f2; padding: .6em 1em .6em 2em; }
figure { margin: 2em 0; break-inside: avoid; }
figcaption > * { display: block; }
figure img { display: block; max-width: 100%; margin: .6em 0; }
figure p { font-size: .9em; margin: 0; }
pre { font-size: .8em; background: #f6f6f6; padding: 1em; overflow-x: auto; }
.family td, .family th { padding: .1em .6em; }
tr { break-inside: avoid; }
@media print { nav { display: none; } body { font-size: 11pt; margin: 0; } pre { white-space: pre-wrap; } }
"""


def report(analysis: Analysis, model: str, diagram: Picture, look: Look) -> str:
    title = "Model Report" if look.title is None else look.title
    title += "" if analysis.solution.converged else f" ({NOT_CONVERGED})"
    look, numbers = replace(drafts.with_level(look), title=None), count(1)

    def table(draft: Draft, look: Look) -> str:
        return to_html(grid_of(draft, replace(look, number=next(numbers))))

    own = analysis.sections() if analysis.solution.converged else ()
    output = without_extremes(summary(analysis))
    sections = {
        "Problems": list(_problems(analysis)),
        "Method": [f"<p>{text(methods_paragraph(analysis))}</p>"],
        "Fit": [
            table(drafts.own_fit_draft({"Model": analysis}), Look(digits=look.digits)),
            *(f'<div class="family">{section_html(section)}</div>' for section in own),
        ],
        "Figures": list(_figures([diagram, *pictures(analysis, look)])),
        "Estimates": [table(drafts.own_estimates_draft(analysis, False, look), look)],
        "Model": [_verbatim(model)],
        "Output": [f"<details><summary>The full summary</summary>{_verbatim(output)}</details>"],
    }
    links = " ".join(f'<a href="#{name.lower()}">{name}</a>' for name in sections)
    parts = [f"<h1>{text(title)}</h1>", f"<nav>{links}</nav>"]
    for name, content in sections.items():
        parts += [f'<h2 id="{name.lower()}">{name}</h2>', *content]
    return page(title, parts, _STYLE)


def _verbatim(lines: str) -> str:
    return "<pre>" + "\n".join(map(text, lines.splitlines())) + "</pre>"


def _problems(analysis: Analysis) -> Iterator[str]:
    for serious, opening in ((True, '<ul class="problems">'), (False, "<p>Notes:</p><ul>")):
        if items := [
            f"<li>{text(without_extremes(p.text))}</li>" for p in analysis.problems if p.serious is serious
        ]:
            yield f"{opening}{''.join(items)}</ul>"
        elif serious:
            yield "<p>The checks of the data and the solution found no problem. They do not judge fit.</p>"


def _figures(found: list[Picture]) -> Iterator[str]:
    """As an image, an SVG shares neither ids nor styles with the page."""
    for number, (title, svg, note) in enumerate((picture for picture in found if picture.svg), start=1):
        yield f"<figure><figcaption><b>Figure {number}</b> <i>{text(title)}</i></figcaption>"
        yield f'<img alt="{text(title)}" src="data:image/svg+xml;base64,{b64encode(svg).decode()}">'
        yield f"<p><i>Note.</i> {text(note)}</p></figure>" if note else "</figure>"
    for title, _, note in (picture for picture in found if not picture.svg):
        yield f"<p><i>{text(title)}</i>: not drawn. {text(note)}</p>"
