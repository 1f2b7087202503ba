"""A control limit for one atlas, from the distant shares of its own datasets."""

from collections.abc import Sequence
from statistics import median_low

FLOOR = 0.10  # the paper accepted a mapping with 9.3% of its controls distant
CEILING = 0.20  # it went on to improve one with 17.1%, and rejected one with 28.4%
HEADROOM = 0.10  # well integrated datasets lie up to about this far above the typical one
FEWEST = 3


def control_limit(shares: Sequence[float]) -> float | None:
    """The typical dataset's share plus headroom. None where too few datasets mix to say what is typical.

    The lower median of those within the ceiling, so that no one dataset, however bad, can set the limit.
    """
    within = [share for share in shares if share <= CEILING]
    if len(within) < FEWEST or 2 * len(within) <= len(shares):
        return None
    return min(max(round(median_low(within) + HEADROOM, 2), FLOOR), CEILING)
