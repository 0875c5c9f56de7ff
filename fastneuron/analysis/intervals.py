"""The two textbook 95% intervals that the summaries need: of a mean, and of a share."""

import math

from scipy.special import betaincinv, stdtrit

from fastneuron.arrays import Floats

UPPER_QUANTILE = 0.975  # A 95% interval leaves out 2.5% on either side.


def mean_margin(values: Floats, weights: Floats, margins: Floats) -> float:
    """Half the width of Student's interval for a weighted mean, whose weights sum to 1.

    Only the spread of the values that their own `margins` do not explain counts.
    """
    if (count := len(values)) < 2:
        return 0.0
    variance = weights @ (values - weights @ values) ** 2 / (count - 1)
    explained = weights @ (margins / 2) ** 2 / count
    return float(stdtrit(count - 1, UPPER_QUANTILE) * math.sqrt(max(float(variance - explained), 0)))


def share_interval(count: int, total: int) -> tuple[float, float]:
    """The exact (Clopper-Pearson) interval for a probability."""
    low = betaincinv(count, total - count + 1, 1 - UPPER_QUANTILE) if count else 0
    high = betaincinv(count + 1, total - count, UPPER_QUANTILE) if count < total else 1
    return float(low), float(high)
