"""A scaling law: the cells' values with their intervals, and the fitted line."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator

from fastneuron.analysis.scaling import Scaling
from fastneuron.plots.lines import HIGHEST
from fastneuron.plots.style import MOST_LOOKS, dots, evenly, literal, panel_grid
from fastneuron.sweep.folder import label_text

MOST_PANELS = 12
MOST_TICKS = 8


def scaling_figure(scaling: Scaling) -> Figure:
    """Draw a line for each setting of the other swept keys, in several panels if there are many."""
    laws = evenly(scaling.laws, MOST_PANELS * MOST_LOOKS)
    figure, axes = panel_grid(-(-len(laws) // MOST_LOOKS), inches=(4.4, 3.2))
    for panel, numbers in zip(axes, np.array_split(range(len(laws)), len(axes)), strict=True):
        own = [laws[number] for number in numbers]
        keys = [draw_scaling(panel, law, **dots(number)) for number, law in enumerate(own)]
        panel.legend(keys, map(_label, own), title=", ".join(own[0].setting))
        basis = " or ".join(dict.fromkeys(law.interval_over for law in own if law.interval_over))
        bars = f", with 95% intervals over {basis}" if basis else ""
        panel.set_title(f"The {scaling.statistic_text()} of each cell{bars}")
        _mark_values(panel, sorted({point.x for law in own for point in law.points if point.x > 0}))
    if len(laws) < len(scaling.laws):
        figure.suptitle(f"{len(laws)} of {len(scaling.laws):,} settings", fontsize="medium")
    return figure


def draw_scaling(axes: Axes, scaling: Scaling, **marks: Any) -> Line2D:
    """Draw the points of one law with their intervals, and its line. `marks` go to `Axes.plot`.

    The line is dotted if the points show no power law. An open interval ends in an arrow.
    It returns a key for the legend.
    """
    numbers = [(point.x, point.value, point.low, point.high) for point in scaling.points]
    x, value, low, high = np.reshape(
        [row for row in numbers if row[0] > 0 and 0 < row[1] < HIGHEST], (-1, 4)
    ).T
    axes.set(xscale="log", yscale="log", xlabel=scaling.against, ylabel=literal(scaling.quantity_text()))
    (points,) = axes.plot(x, value, **dots(0) | marks)
    colour = points.get_color()
    known = np.concatenate([value, low, high])
    known = known[(known > 1 / HIGHEST) & (known < HIGHEST)] if len(x) else np.ones(1)
    beyond = max((known.max() / known.min()) ** 0.08, 1.02)  # An open end passes all closed ones.
    for end, edge, head in ((low, known.min() / beyond, "v"), (high, known.max() * beyond, "^")):
        is_open = (end < 1 / HIGHEST) | (end > HIGHEST)
        drawn = np.where(is_open, edge, end)
        axes.vlines(x, value, drawn, color=colour, linewidth=0.9)
        for chosen, marker in ((is_open, head), (~is_open, "_")):
            axes.plot(x[chosen], drawn[chosen], marker, color=colour, fillstyle="none")
    style: Any = "none" if scaling.exponent is None else ":" if scaling.bends else "-"
    if scaling.exponent is not None:
        axes.plot(x[[0, -1]], scaling.predict(x[[0, -1]]), color=colour, linestyle=style, linewidth=1)
    return Line2D([], [], color=colour, marker=points.get_marker(), linestyle=style, linewidth=1)


def _label(law: Scaling) -> str:
    """A law's entry in the legend: its setting, its exponent, and any caveats."""
    exponent = law.exponent_text().replace("-", "−").replace("inf", "∞")
    if not law.interval:
        exponent += " (no interval)"
    found = "undetermined" if law.exponent is None else f"$p$ = {exponent}"
    censored, starts = (sum(getattr(point, name) for point in law.points) for name in ("censored", "starts"))
    remarks = ["no power law"] if law.bends else []
    if censored:
        remarks.append(f"{censored:,} of {starts:,} starts censored")
    name = literal(textwrap.fill(", ".join(map(label_text, law.setting.values())), 48, max_lines=2))
    head = name + (":\n" if len(name) > 16 else ": ") * bool(name)
    return "\n".join(filter(None, [head + found, "; ".join(remarks)]))


def _mark_values(axes: Axes, values: list[float]) -> None:
    """Put ticks at the swept values, and plain numbers on a y axis that spans less than a decade."""
    if 0 < len(values) <= MOST_TICKS:
        axes.set_xticks(values, [f"{value:.3g}" if value >= 1e5 else f"{value:g}" for value in values])
        axes.xaxis.set_minor_locator(NullLocator())
    bottom, top = axes.get_ylim()
    if top < 10 * bottom:
        steps = MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(bottom, top)
        ticks = [tick for tick in steps if bottom <= tick <= top]
        axes.set_yticks(ticks, [f"{tick:.6g}" for tick in ticks])
        axes.yaxis.set_minor_locator(NullLocator())
