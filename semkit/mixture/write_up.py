"""What the methods paragraph says of a mixture."""

from collections.abc import Iterator

from semkit.algebra.dense import Array
from semkit.inference.analysis import Analysis
from semkit.messages import counted, listing
from semkit.mixture.search import Tally
from semkit.mixture.structure import covariance_structures, membership_predictors
from semkit.results.formats import rounded


def class_sentences(analysis: Analysis, shares: Array, tally: Tally) -> Iterator[str]:
    yield (
        f"The model was a mixture of {len(shares)} latent classes, with shares of "
        f"{listing((f'{share:.1%}' for share in shares), most=len(shares))} and a relative entropy of "
        f"{rounded(analysis.measures['entropy'])}."
    )
    yield from (f"{caption} were {words}." for caption, words in covariance_structures(analysis.table))
    if predictors := membership_predictors(analysis.table):
        yield f"Membership was regressed on {listing(predictors)}, as multinomial logits against class 1."
    yield (
        f"Of {counted(tally.starts, 'random start')} (seed {analysis.options.seed}), {len(tally.logliks)} "
        f"were run to a maximum, and {tally.reached} of those reached the best log-likelihood."
    )
