"""What stands in a loaded fit where the rows, and all that is computed from them, used to be.

It refuses whatever it was not given. So a result that needs the rows is never wrong, only unavailable.
"""

from typing import Any

from semkit.errors import NoRowsError

REFUSAL = (
    "This needs the data that the model was fitted to, and a saved fit holds none of their rows. "
    "Fit the model again."
)


class Absent:
    def __init__(self, **known: Any) -> None:
        vars(self).update(known)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Copying and displaying ask for hooks that they can do without.
            raise AttributeError(name)
        raise NoRowsError(REFUSAL)

    def __call__(self, *_: object) -> Any:
        raise NoRowsError(REFUSAL)

    __getitem__ = __array__ = __call__


def absent(**known: Any) -> Any:
    """Return a stand-in for an object of any type, with only these attributes."""
    return Absent(**known)
