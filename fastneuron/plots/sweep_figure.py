"""A sweep: the loss of each cell, and its fitted numbers side by side."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fastneuron.analysis.laws import EXPONENTIAL, POWER
from fastneuron.analysis.rate import Rate, curve_name
from fastneuron.plots.lines import Spread, draw_law
from fastneuron.plots.style import dots, literal, look, panels

MOST_BANDS = 6
MOST_IN_LEGEND = 12
MOST_NAMED = 25
MOST_LINES = 200
LONGEST_NAME = 48
_TITLES = {
    POWER: "exponent $p$ of $(t + t_0)^p$",
    EXPONENTIAL: "exponent $k$ of $e^{kt}$",
    None: "floor or plateau",
}


class Cell(NamedTuple):
    coordinates: dict[str, Any]
    rate: Rate
    spread: Spread


def sweep_figure(cells: list[Cell]) -> Figure:
    rates = [
        (row, rate) for row, cell in enumerate(cells) for rate in cell.rate.groups.values() or [cell.rate]
    ]
    numbers = {
        law: own
        for law in _TITLES
        if (own := [(row, rate) for row, rate in rates if (rate.law == law if law else rate.floor)])
    }
    figure, axes = panels(1 + len(numbers), width_ratios=[2] + [1] * len(numbers))
    figure.set_size_inches(5 + 2.3 * len(numbers), 3.6)
    keys, names = _names(cells)
    _draw_losses(axes[0], cells, keys, names)
    named = range(0, len(names), -(-len(names) // MOST_NAMED))
    for panel, (law, own) in zip(axes[1:], numbers.items(), strict=True):
        _draw_numbers(panel, law, own, counted=len(cells) <= MOST_NAMED)
        panel.set_yticks(named, [])
        panel.set_ylim(len(cells) - 0.5, -0.7)
        panel.grid(axis="y", color="0.92")
    if numbers:
        axes[1].set_yticks(named, [names[row] for row in named], fontsize="small")
        axes[1].set_ylabel(keys)
    return figure


def _names(cells: list[Cell]) -> tuple[str, list[str]]:
    def text(value: Any) -> str:
        return f"{value:g}" if isinstance(value, float) else str(value)

    keys = [key for key in cells[0].coordinates if len({cell.coordinates[key] for cell in cells}) > 1]
    names = [", ".join(text(cell.coordinates[key]) for key in keys) or "all seeds" for cell in cells]
    return ", ".join(keys), [literal(name[:LONGEST_NAME]) for name in names]


def _draw_losses(axes: Axes, cells: list[Cell], keys: str, names: list[str]) -> None:
    axes.set(xscale="log", yscale="log", xlabel="step $t$")
    axes.set_ylabel(" or ".join(dict.fromkeys(curve_name(cell.rate.loss) for cell in cells)))
    few = len(cells) <= MOST_IN_LEGEND
    lines = []
    for number in range(0, len(cells), -(-len(cells) // MOST_LINES)):
        rate = cells[number].rate
        line = look(number) if few else {"color": _shade(number, len(cells)), "linewidth": 0.6}
        cells[number].spread.draw(axes, band=len(cells) <= MOST_BANDS, **line)
        lines.append(
            (axes.lines[-1], f"{names[number]} ({rate.fates['converged']:,}/{rate.starts:,} converged)")
        )
        if few:
            draw_law(axes, rate, alpha=0.7)
    if few:
        axes.set_title("Medians, with the fitted laws in black")
    else:
        axes.set_title(f"Medians of {len(lines)} of {len(cells):,} cells; the legend names a few")
        lines = [lines[number] for number in np.linspace(0, len(lines) - 1, MOST_BANDS).round().astype(int)]
    axes.legend(*zip(*lines, strict=True), title=keys, title_fontsize="small", loc="lower left")


def _shade(number: int, count: int) -> Any:
    return colormaps["viridis"](0.9 * number / count)


def _draw_numbers(axes: Axes, law: str | None, rates: list[tuple[int, Rate]], counted: bool) -> None:
    """Exponents of this law, or without one, floors."""
    rows = [row for row, _ in rates]
    places = np.array([rate.exponent if law else rate.floor for _, rate in rates], float)
    ends = np.array([rate.interval if law else rate.floor_interval for _, rate in rates], float)
    margins = np.abs(ends.T - places)
    axes.errorbar(places, rows, xerr=margins, elinewidth=1, **dots(0))
    fewest, most = (
        pick(rate.fitted if law else rate.floor_starts for _, rate in rates) for pick in (min, max)
    )
    basis = "with starts fitted" if counted else f"from {fewest:,} to {most:,} starts"
    axes.set_title(f"95% intervals,\n{basis}")
    for place, (row, rate) in zip(places, rates if counted else [], strict=False):
        axes.annotate(
            f"{rate.fitted if law else rate.floor_starts:,}",
            (place, row),
            (2, 3),
            textcoords="offset points",
            fontsize="x-small",
        )
    if 0 < 30 * places.min() < places.max():
        axes.set_xscale("log")
    else:
        axes.locator_params("x", nbins=3)
    axes.set_xlabel(_TITLES[law])
