"""What the methods paragraph says of a latent Markov model."""

from collections.abc import Iterator

from semkit.marginal.analysis import MarginalAnalysis
from semkit.markov.panel import Panel
from semkit.messages import counted, listing
from semkit.mixture.search import Tally


def state_sentences(analysis: MarginalAnalysis, panel: Panel, tally: Tally) -> Iterator[str]:
    states = len(analysis.table.roles)
    yield (
        f"A first-order latent Markov model with {counted(states, 'state')} was fitted to "
        f"{counted(len(panel.items), 'item')} at {panel.waves} waves. The items were independent given the "
        "state, and their parameters were held equal over waves."
    )
    yield from analysis.link_sentences()
    if normal := [name for name in panel.items if name not in analysis.families]:
        spread = "free to differ" if "residuals" in (analysis.options.class_free or ()) else "equal"
        yield f"A normal model was used for {listing(normal)}, with variances {spread} across states."
    if states == 1:
        return
    moves = "held equal over" if panel.stationary else "free to differ between"
    yield f"Transition probabilities were {moves} waves."
    if panel.on_initial:
        yield f"The initial state was regressed on {listing(panel.on_initial)} by multinomial logits."
    if panel.on_transitions:
        yield f"Transitions were regressed on {listing(panel.on_transitions)} by multinomial logits."
    yield (
        f"Of {counted(tally.starts, 'random start')}, {len(tally.logliks)} went on to a maximum and "
        f"{tally.reached} reached the best. States were numbered by their share at the first wave."
    )
