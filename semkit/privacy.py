"""What is taken out of a fit's problems before they go into a file that others may see."""

import re

# The words are those of data/screening.py. A summary may have wrapped them.
_EXTREMES = re.compile(r"(far\s+from\s+its\s+other\s+values)\s+\(\S+\s+to\s+\S+\)")


def without_extremes(text: str) -> str:
    """The least and the greatest value of a column are somebody's."""
    return _EXTREMES.sub(r"\1", text)
