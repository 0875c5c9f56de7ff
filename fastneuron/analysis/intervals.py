"""95% confidence intervals."""

import math

import numpy as np
from scipy.special import betaincinv, stdtrit

from fastneuron.analysis.curves import Floats

UPPER = 0.975


def mean_margin(values: Floats) -> float:
    """Half the width of Student's interval for the mean; 0 for one value, which shows no spread."""
    count = len(values)
    return float(stdtrit(count - 1, UPPER) * np.std(values, ddof=1) / math.sqrt(count)) if count > 1 else 0.0


def jackknife_margin(changes: Floats) -> float:
    """Half the width of an interval, from how an estimate changes as each block of its data is left out."""
    blocks = len(changes)
    return float(stdtrit(blocks - 1, UPPER) * math.sqrt((blocks - 1) * np.mean(changes**2)))


def share_interval(count: int, total: int) -> tuple[float, float]:
    """The exact (Clopper-Pearson) interval for a probability."""
    low = betaincinv(count, total - count + 1, 1 - UPPER) if count else 0
    high = betaincinv(count + 1, total - count, UPPER) if count < total else 1
    return float(low), float(high)
