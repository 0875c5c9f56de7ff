"""The lines of a panel: a quantity over the starts, a fitted law, and the errors of the parameters."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import NDArray

from fastneuron.analysis.curves import Flags, Floats, middle_of_starts
from fastneuron.analysis.history import History
from fastneuron.analysis.rate import Rate
from fastneuron.plots.style import GREY, look

MOST_POINTS = 1000  # of a line, on either scale
MOST_FAILED = 50


def drawn_rows(steps: Floats) -> NDArray[np.int64]:
    """The rows after step 0, thinned if there are more than a figure can show."""
    rows = np.flatnonzero(steps > 0)
    if len(rows) <= 2 * MOST_POINTS:
        return rows
    spread = [space(rows[0] + 1, rows[-1] + 1, MOST_POINTS) for space in (np.linspace, np.geomspace)]
    return np.unique(np.rint(spread).astype(np.int64)) - 1


def draw_spread(
    axes: Axes, steps: Floats, values: Floats, *, band: bool = True, lowest: float = 0, **line: Any
) -> None:
    """The median of `values[start, step]`, in a band of the middle 80%. Nothing under `lowest` is drawn."""
    rows = drawn_rows(steps)
    low, middle, high = (middle_of_starts(values[:, rows], share) for share in (0.1, 0.5, 0.9))
    (drawn,) = axes.plot(steps[rows], np.where(middle > lowest, middle, np.nan), **line)
    if band and len(values) > 1 and np.any(shown := high > lowest):
        low = np.maximum(low, lowest or high[shown].min() / 10)
        axes.fill_between(steps[rows], low, high, shown, color=drawn.get_color(), alpha=0.2, linewidth=0)


def draw_failed(axes: Axes, steps: Floats, values: Floats, label: str) -> None:
    """They do not widen the axes: a diverging start would hide everything else."""
    rows = drawn_rows(steps)
    segments = [np.column_stack([steps[rows], start[rows]]) for start in values[:MOST_FAILED]]
    axes.add_collection(LineCollection(segments, colors=GREY, linewidths=0.6, label=label), autolim=False)


def draw_law(axes: Axes, rate: Rate, **line: Any) -> None:
    """Over the fitted range, with a tick at each end."""
    if rate.window:
        steps = np.geomspace(max(rate.window[0], 1), rate.window[1], 100)
        ticks: dict[str, Any] = {"marker": "|", "markevery": [0, -1], "markersize": 8}
        axes.plot(steps, rate.predict(steps), color="black", linewidth=0.9, **ticks, **line)


def parameter_errors(run: History, starts: Flags) -> dict[str, Floats]:
    """Each of shape (start, row), for the rows of `drawn_rows`."""
    chosen = np.ix_(np.flatnonzero(starts), drawn_rows(run.steps))
    direction = run["teacher_weights"] / np.linalg.norm(run["teacher_weights"])
    miss = run["weights"][chosen] - run["teacher_weights"]
    along = miss @ direction
    errors = {"phase": np.abs(run["phase"][chosen] - run.teacher_phase)} if "phase" in run else {}
    errors["weights along the teacher"] = np.abs(along)
    errors["weights across the teacher"] = np.linalg.norm(miss - along[..., None] * direction, axis=-1)
    if "bias" in run:
        errors["bias"] = np.linalg.norm(run.bias_miss(run["bias"][chosen]), axis=-1)
    return errors


@np.errstate(over="ignore", invalid="ignore")  # a diverging start
def draw_errors(axes: Axes, run: History, starts: Flags) -> None:
    steps = run.steps[drawn_rows(run.steps)]
    for number, (name, error) in enumerate(parameter_errors(run, starts).items()):
        draw_spread(axes, steps, error, lowest=1e-14, label=name, **look(number))
    axes.set(xlabel="step $t$", ylabel="error of the parameters")
    axes.legend()
