"""A sweep: the loss of each cell, and its fitted numbers side by side.

The key with the most values gives the lines of a panel, and the rows of the numbers. Each setting of the
other keys has a panel of its own, and a marker of its own among the numbers.
"""

import textwrap
from collections import defaultdict
from typing import Any, NamedTuple, Self

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D

from fastneuron.analysis.laws import EXPONENTIAL, POWER
from fastneuron.analysis.rate import Rate, curve_name
from fastneuron.plots.lines import LAW_LINES, MedianCurve, draw_law
from fastneuron.plots.style import MOST_LOOKS, ShownFigure, dots, evenly, grid_shape, literal, look

MOST_BANDS = 3
MOST_PANELS = 12
MOST_LINES = 100  # of a panel whose lines are shaded by their order
MOST_NAMED = 25
HIGHEST_RISE = 1000  # of a panel, over the largest first loss
LONGEST_NAME = 40
CONVERGED, FLOOR = "converged", "floor"
_TITLES = {
    CONVERGED: "share converged",
    POWER: "exponent $p$ of $(t + t_0)^p$",
    EXPONENTIAL: "exponent $k$ of $e^{kt}$",
    FLOOR: "floor or plateau",
}


class CellSketch(NamedTuple):
    """What a figure keeps of a cell, with its seeds pooled."""

    coordinates: dict[str, Any]
    rate: Rate
    curve: MedianCurve


class Arrangement(NamedTuple):
    """The cells by their *setting* of the other keys, and within it by their *row*, the main key's value."""

    key: str  # the main one
    names: list[str]  # of the rows
    is_ordered: bool  # whether the rows are numbers
    other_keys: str
    settings: dict[str, dict[int, CellSketch]]

    @classmethod
    def of(cls, cells: list[CellSketch]) -> Self:
        """Arrange the cells, with the key that has the most values as the main one."""
        labels = {key: list(dict.fromkeys(c.coordinates[key] for c in cells)) for key in cells[0].coordinates}
        if not (labels := {key: own for key, own in labels.items() if len(own) > 1}):
            return cls("", ["all seeds"], False, "", {"": {0: cells[0]}})
        numeric = {key: not isinstance(own[0], str | bool) for key, own in labels.items()}
        key = max(labels, key=lambda key: (len(labels[key]), numeric[key]))
        own = sorted(labels.pop(key)) if numeric[key] else labels.pop(key)
        rows = {label: row for row, label in enumerate(own)}
        settings = defaultdict[str, dict[int, CellSketch]](dict)
        for cell in cells:
            setting = ", ".join(_text(cell.coordinates[other]) for other in labels)
            settings[setting][rows[cell.coordinates[key]]] = cell
        return cls(key, [_short(_text(label)) for label in rows], numeric[key], ", ".join(labels), settings)

    @property
    def shares_legend(self) -> bool:
        """Whether there are several panels, all with the same rows."""
        return len(self.settings) > 1 and (self.is_ordered or len(self.names) <= MOST_LOOKS)

    def panels(self) -> list[tuple[str, list[int]]]:
        """The setting and the rows of each panel. Many rows without an order take several panels."""
        rows = list(range(len(self.names)))
        parts = np.array_split(rows, -(-len(rows) // MOST_LOOKS))
        shown = [evenly(rows, MOST_LINES)] if self.is_ordered else [part.tolist() for part in parts]
        return evenly([(setting, own) for setting in self.settings for own in shown], MOST_PANELS)


def _text(label: Any) -> str:
    return f"{label:.12g}" if isinstance(label, float) else str(label)


def _short(name: str) -> str:
    """A name as it is drawn: escaped, and without its middle if it is long."""
    half = LONGEST_NAME // 2
    return literal(name if len(name) <= LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}")


def sweep_figure(cells: list[CellSketch]) -> Figure:
    """Draw the losses, with the fitted numbers beside one panel or under several."""
    arranged = Arrangement.of(cells)
    panels = arranged.panels()
    kinds = [kind for kind in _TITLES if any(_estimates(cell.rate, kind) for cell in cells)]
    rows, columns = grid_shape(len(panels), 4)
    named = min(len(arranged.names), MOST_NAMED)
    names_width = 0.5 + 0.06 * max(map(len, arranged.names))
    if len(panels) == 1:
        widths, height = [3.8, names_width + 1.8 * len(kinds)], max(3.1, 1 + 0.15 * named)
        figure = ShownFigure((sum(widths), height), layout="constrained")
        losses, numbers = figure.subfigures(1, 2, squeeze=False, width_ratios=widths).flat
    else:
        per_row = 0.09 * min(len(arranged.settings), MOST_PANELS) + 0.06
        heights = [
            0.5 + (2.1 if arranged.shares_legend else 2.8) * rows,
            1 + min(max(named * per_row, 1.2), 4.5),
        ]
        width = max(1.6 + 2.5 * columns, 1.6 + names_width + 1.8 * len(kinds))
        figure = ShownFigure((width, sum(heights)), layout="constrained")
        losses, numbers = figure.subfigures(2, 1, squeeze=False, height_ratios=heights).flat
    _draw_losses(losses, arranged, panels, cells)
    _draw_numbers(numbers, arranged, kinds, list(dict.fromkeys(setting for setting, _ in panels)))
    return figure


def _draw_losses(
    part: SubFigure, arranged: Arrangement, panels: list[tuple[str, list[int]]], cells: list[CellSketch]
) -> None:
    """Draw the cells' median losses into these panels, with their laws where a panel has few lines."""
    rows, columns = grid_shape(len(panels), 4)
    axes = list(part.subplots(rows, columns, squeeze=False, sharex=True, sharey=True).flat)
    for unused in axes[len(panels) :]:
        unused.remove()
    losses = " or ".join(dict.fromkeys(curve_name(cell.rate.loss) for cell in cells))
    drawn, laws = 0, set[str]()
    for number, (panel, (setting, shown)) in enumerate(zip(axes, panels, strict=False)):
        panel.set(xscale="log", yscale="log", ylabel=losses * (number % columns == 0))
        if number + columns >= len(panels):
            panel.set_xlabel("step $t$")
            panel.tick_params(labelbottom=True)
        panel.set_title(literal(textwrap.fill(setting, 36, max_lines=2)))
        lines = dict(zip(shown, _looks(len(shown), arranged.is_ordered), strict=True))
        for row in sorted(lines.keys() & (own := arranged.settings[setting])):
            drawn += 1
            own[row].curve.draw(panel, band=len(shown) <= MOST_BANDS, **lines[row])
            if len(shown) <= MOST_LOOKS:
                # The ticks at a law's ends tell whose it is.
                ends = {"markeredgecolor": lines[row]["color"], "markeredgewidth": 1.6}
                laws |= draw_law(panel, own[row].rate, own[row].curve.lowest, **ends)
        keys = [(Line2D([], [], **lines[row]), arranged.names[row]) for row in evenly(shown, MOST_LOOKS)]
        if number == len(panels) - 1:
            keys += [
                (Line2D([], [], **line), f"fit: {law}") for law, line in LAW_LINES.items() if law in laws
            ]
        if not arranged.shares_legend:
            panel.legend(*zip(*keys, strict=True), title=arranged.key)
    _limit_rise(axes[0], cells)
    if arranged.shares_legend:
        part.legend(*zip(*keys, strict=True), title=arranged.key, loc="outside right center")
    which = f",\nin {drawn:,} of {len(cells):,} cells" * (drawn < len(cells))
    by_panel = f"; panels by {arranged.other_keys}" * bool(arranged.other_keys)
    part.suptitle(f"Medians of the converged starts, if any{which}{by_panel}", fontsize="medium")


def _limit_rise(axes: Axes, cells: list[CellSketch]) -> None:
    """Cap the y axis if a cell diverges, since to follow it would flatten all the others."""
    medians = [cell.curve.quantiles[1][cell.curve.quantiles[1] > cell.curve.lowest] for cell in cells]
    if medians := [own for own in medians if len(own)]:
        top = HIGHEST_RISE * max(own[0] for own in medians)
        if max(own.max() for own in medians) > top:
            axes.set_ylim(min(own.min() for own in medians) / 3, top)


def _looks(count: int, is_ordered: bool) -> list[dict[str, Any]]:
    """A colour and width for each line. Many ordered lines go from dark to light.

    A few lines go from wide to narrow, so that none hides another.
    """
    widths = np.linspace(1.2 + 0.45 * count, 1.4, count) if count <= MOST_LOOKS else np.full(count, 0.8)
    if is_ordered and count > MOST_BANDS:
        colours = list(colormaps["plasma"](np.linspace(0.15, 0.88, count)))
    else:
        colours = [look(number)["color"] for number in range(count)]
    return [{"color": colour, "linewidth": width} for colour, width in zip(colours, widths, strict=True)]


def _estimates(rate: Rate, kind: str) -> list[tuple[float, float, float, int]]:
    """A cell's values of this kind, each as (value, lower end, upper end, how many starts it rests on)."""
    if kind == CONVERGED:
        return [(rate.converged_share, *rate.converged_interval, rate.starts)]
    groups = rate.groups.values() or [rate]
    if kind == FLOOR:
        return [(g.floor, *g.floor_interval, g.floor_starts) for g in groups if g.floor and g.floor_interval]
    return [
        (g.exponent, *g.interval, g.fitted) for g in groups if g.law == kind and g.exponent and g.interval
    ]


def _draw_numbers(part: SubFigure, arranged: Arrangement, kinds: list[str], settings: list[str]) -> None:
    """Draw a panel for each kind of fitted number, with a marker and its interval for each cell."""
    axes = list(part.subplots(1, len(kinds), squeeze=False, sharey=True).flat)
    counted = len(arranged.names) * len(settings) <= MOST_NAMED
    losses = sorted({cell.rate.loss for own in arranged.settings.values() for cell in own.values()})
    for panel, kind in zip(axes, kinds, strict=True):
        places: list[float] = []
        for number, setting in enumerate(settings):
            cells = arranged.settings[setting]
            # A mixed cell may have several floors, and each is a little lower than the one before.
            found = [
                (row + 0.3 * n / len(settings), *one)
                for row, cell in cells.items()
                for n, one in enumerate(_estimates(cell.rate, kind))
            ]
            rows, values, lows, highs, counts = np.reshape(found, (-1, 5)).T
            rows += 0.8 * ((number + 0.5) / len(settings) - 0.5)
            margins = np.abs([lows, highs] - values)
            panel.errorbar(values, rows, xerr=margins, elinewidth=1, markersize=3 + counted, **dots(number))
            places += values.tolist()
            for place, count in zip(zip(values, rows, strict=True), counts if counted else [], strict=False):
                panel.annotate(
                    f"{count:,.0f}", place, (3, 2), textcoords="offset points", fontsize="xx-small"
                )
        if kind == CONVERGED:
            panel.set_xlim(-0.05, 1.15)
        elif places and kind == FLOOR and 0 < 10 * panel.dataLim.xmin < panel.dataLim.xmax:
            panel.set_xscale("log")
        else:
            panel.locator_params("x", nbins=2)
        of_which = f",\nof the {' or the '.join(losses)} loss" * (kind == FLOOR and len(losses) > 1)
        panel.set_xlabel(_TITLES[kind] + of_which)
        panel.set_yticks(np.arange(min(len(arranged.names), MOST_NAMED + 1) - 1) + 0.5, minor=True)
        panel.tick_params("y", which="minor", length=0)
        panel.grid(len(arranged.names) <= MOST_NAMED, axis="y", which="minor")
    named = evenly(list(range(len(arranged.names))), MOST_NAMED)
    axes[0].set_yticks(named, [arranged.names[row] for row in named], fontsize="small")
    axes[0].set(ylim=(len(arranged.names) - 0.5, -0.6), ylabel=arranged.key)
    part.suptitle("95% intervals" + ", and the starts that each rests on" * counted, fontsize="medium")
    if len(settings) > 1:
        keys = [Line2D([], [], **dots(number)) for number in range(len(settings))]
        title = arranged.other_keys.replace(", ", ",\n")
        part.legend(keys, map(_short, settings), title=title, loc="outside right center")
