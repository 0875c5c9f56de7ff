"""The endings of many small runs, found in one go.

For a small run the time goes into NumPy's calls and not into the arithmetic, so a hundred curves take little
longer than one. Each run gets the endings that it would have found by itself, bit for bit.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from fastneuron.analysis.endings import Endings
from fastneuron.analysis.history import History

_SMALL_RUN = 2**14  # the most values of a loss; a larger run gains nothing from being judged with others


@np.errstate(all="ignore")  # a diverging start, or labels that are all zero
def judge_together(runs: Sequence[History]) -> None:
    """Fill each small run's cache with all that its `endings` will need."""
    if len(small := [run for run in runs if run.loss().size <= _SMALL_RUN]) > 1:
        _judge_losses((run, run.loss_name()) for run in small)
        _judge_losses(
            (run, name) for run in small if (name := run.loss_showing_creep) and name not in run.judged
        )


def _judge_losses(losses: Iterable[tuple[History, str]]) -> None:
    """Judge the named loss of each run, with one call for all those that can be stacked."""
    alike = defaultdict(list)
    for run, name in losses:
        means = run.means(name)
        alike[name, run.steps.tobytes(), means is None].append((run, means and means(slice(None))))
    for (name, _, lacks_means), found in alike.items():
        runs, all_means = zip(*found, strict=True)
        sizes = [len(run.loss(name)) for run in runs]
        ends = Endings.of(
            steps=runs[0].steps,
            values=np.concatenate([run.loss(name) for run in runs]),
            rounding=np.repeat([run.rounding(name) for run in runs], sizes),
            means=None if lacks_means else np.concatenate(all_means),
            run_numbers=np.repeat(np.arange(len(runs)), sizes),
        )
        for run, bounds in zip(runs, pairwise([0, *accumulate(sizes)]), strict=True):
            run.judged[name] = ends.take(slice(*bounds))
