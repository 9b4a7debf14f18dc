"""Write the files that are missing. Those that exist stand for users' files, and must stay.

They are semkit's own output, so they show that old files still open, and not that their figures are right.
"""

import sys
from pathlib import Path

HERE = Path(__file__).parent
NAMES = [
    *("ml", "groups", "ordinal", "definitions", "efa", "irt", "latent_product"),
    *("lca", "markov", "two_level", "random_slopes"),
]

if __name__ == "__main__":
    sys.path.insert(0, str(HERE.parents[1]))
    from saved_cases import fitted

    for name in NAMES:
        if not (file := HERE / f"{name}.json").exists():
            fitted(name)[0].save(file)
