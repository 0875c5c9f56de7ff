"""One estimate from those of several seeds."""

from collections import Counter

import numpy as np

from fastneuron.analysis.estimate import Estimate
from fastneuron.analysis.laws import PLATEAU, UNDETERMINED


def pooled(estimates: list[Estimate]) -> Estimate:
    """Each seed counts once, however many of its starts converged."""
    laws = Counter(one.law for one in estimates)
    law, votes = laws.most_common(1)[0]
    agreeing = [one for one in estimates if one.law == law]
    if 2 * votes <= len(estimates):
        return Estimate(
            UNDETERMINED, f"the seeds disagree: {', '.join(f'{n} {law}' for law, n in laws.items())}"
        )
    if law == UNDETERMINED:
        return Estimate(law, f"in {votes} of {len(estimates)} seeds; in the first, {agreeing[0].reason}")
    first, last = np.median([one.window or () for one in agreeing], axis=0)
    floors = [one.floor for one in estimates if one.floor]
    return Estimate(
        law,
        f"{votes} of {len(estimates)} seeds follow this law; the range is the median of theirs",
        (int(first), int(last)),
        float(np.median(floors)) if 2 * len(floors) > len(estimates) else None,
        np.array([one.exponent for one in agreeing if law != PLATEAU]),
        float(np.mean([one.intercept for one in agreeing])),
        float(np.mean([one.shift for one in agreeing])),
        np.mean([one.changes for one in agreeing], axis=0),
    )
