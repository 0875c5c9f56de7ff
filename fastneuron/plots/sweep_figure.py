"""A sweep: the loss of each cell, and its fitted numbers side by side."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fastneuron.analysis.curves import middle_of_starts
from fastneuron.analysis.laws import EXPONENTIAL, POWER
from fastneuron.analysis.rate import Rate
from fastneuron.analysis.results import Group
from fastneuron.plots.lines import draw_law, draw_spread
from fastneuron.plots.run_figure import shown_starts
from fastneuron.plots.style import dots, literal, look, panels

MOST_BANDS = 6
MOST_IN_LEGEND = 12
MOST_NAMED = 25
MOST_LINES = 200
LONGEST_NAME = 48


def sweep_figure(groups: list[Group], rates: list[Rate]) -> Figure:
    numbers = {
        "exponent $p$ of $(t + t_0)^p$": [rate.exponent if rate.law == POWER else None for rate in rates],
        "exponent $k$ of $e^{kt}$": [rate.exponent if rate.law == EXPONENTIAL else None for rate in rates],
        "floor or plateau": [rate.floor for rate in rates],
    }
    numbers = {title: values for title, values in numbers.items() if any(values)}
    figure, axes = panels(1 + len(numbers), width_ratios=[2] + [1] * len(numbers))
    figure.set_size_inches(5 + 2.3 * len(numbers), 3.6)
    keys, names = _names(groups)
    _draw_losses(axes[0], groups, rates, keys, names)
    named = range(0, len(names), -(-len(names) // MOST_NAMED))
    for panel, (title, values) in zip(axes[1:], numbers.items(), strict=True):
        _draw_numbers(panel, title, values, rates)
        panel.set_yticks(named, [])
        panel.grid(axis="y", color="0.92")
    if numbers:
        axes[1].set_yticks(named, [names[row] for row in named], fontsize="small")
        axes[1].set_ylabel(keys)
    return figure


def _names(groups: list[Group]) -> tuple[str, list[str]]:
    def text(value: Any) -> str:
        return f"{value:g}" if isinstance(value, float) else str(value)

    keys = [key for key in groups[0].coordinates if len({group.coordinates[key] for group in groups}) > 1]
    names = [", ".join(text(group.coordinates[key]) for key in keys) or "all seeds" for group in groups]
    return ", ".join(keys), [literal(name[:LONGEST_NAME]) for name in names]


def _draw_losses(axes: Axes, groups: list[Group], rates: list[Rate], keys: str, names: list[str]) -> None:
    axes.set(xscale="log", yscale="log", xlabel="step $t$")
    axes.set_ylabel(f"{' or '.join(dict.fromkeys(rate.loss for rate in rates))} loss")
    few = len(groups) <= MOST_IN_LEGEND
    stride = -(-len(groups) // MOST_LINES)
    lines = []
    for number in range(0, len(groups), stride):
        line = look(number) if few else {"color": _shade(number, len(groups)), "linewidth": 0.6}
        draw_cell(axes, groups[number], rates[number].loss, band=len(groups) <= MOST_BANDS, **line)
        lines.append(axes.lines[-1])
        if few:
            draw_law(axes, rates[number], alpha=0.7)
    if few:
        axes.legend(lines, names, title=keys, title_fontsize="small")
        axes.set_title("Medians, with the fitted laws in black")
    else:
        axes.set_title(f"Medians of {len(lines)} of {len(groups):,} cells, from dark (first) to light (last)")


def draw_cell(axes: Axes, group: Group, loss: str, **line: Any) -> None:
    """The spread is over starts, or where there are several seeds, over their middle starts."""
    shown = [(run, *shown_starts(run)) for run in group.runs]
    shown = [entry for entry in shown if entry[2] == "converged"] or shown
    curves = [run.curve(loss, starts) for run, starts, _ in shown]
    steps, losses = max(curves, key=lambda curve: len(curve[0]))
    if len(curves) > 1:
        losses = np.array([np.interp(steps, t, middle_of_starts(own), right=np.nan) for t, own in curves])
    draw_spread(axes, steps, losses, lowest=group.runs[0].rounding(loss), **line)


def _shade(number: int, count: int) -> Any:
    return colormaps["viridis"](0.9 * number / count)


def _draw_numbers(axes: Axes, title: str, values: list[float | None], rates: list[Rate]) -> None:
    rows = [row for row, value in enumerate(values) if value]
    places = np.array([values[row] for row in rows], float)
    if title.startswith("floor"):
        axes.plot(places, rows, **dots(0))
    else:
        margins = [np.ptp(rates[row].interval or 0) / 2 for row in rows]
        axes.errorbar(places, rows, xerr=margins, elinewidth=1, **dots(0))
        axes.set_title("with 95% intervals")
    if 0 < 30 * places.min() < places.max():
        axes.set_xscale("log")
    else:
        axes.locator_params("x", nbins=3)
    axes.set(xlabel=title, ylim=(len(values) - 0.5, -0.5))
