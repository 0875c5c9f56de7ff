"""Legends go under their panels, where they can cover no curve."""

from collections import defaultdict
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.transforms import offset_copy

_DROP = 30  # points from a panel down to its legend, past the ticks and the axis's label
_MARGIN_INCHES = 0.75  # of a panel's share of the width, which its ticks and label take


def place_legends(figure: Figure) -> None:
    """Move each panel's legend under it, in as many columns as fit, and make the figure that much taller."""
    heights: dict[int, float] = defaultdict(float)
    for axes in figure.axes:
        if (legend := axes.get_legend()) and legend.texts and (place := axes.get_subplotspec()):
            share = len(place.colspan) / place.get_gridspec().ncols
            room = share * axes.figure.bbox.width - _MARGIN_INCHES * figure.dpi
            one_column = _under(axes, legend, figure, 1)
            columns = min(int(room / one_column.get_window_extent().width), len(legend.texts))
            placed = _under(axes, legend, figure, columns) if columns > 1 else one_column
            row = place.rowspan.stop
            heights[row] = max(heights[row], placed.get_window_extent().height / figure.dpi)
    figure.set_figheight(figure.get_figheight() + sum(heights.values()))


def _under(axes: Axes, legend: Legend, figure: Figure, columns: int) -> Legend:
    """Replace a panel's legend by one with the same entries, under the panel and in so many columns."""
    # A legend's own handle has only a part of a compound such as an error bar, so the artist comes first.
    artists = {label: artist for artist, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    labels = [text.get_text() for text in legend.texts]
    handles: list[Any] = list(map(artists.get, labels, legend.legend_handles))
    return axes.legend(
        handles,
        labels,
        title=legend.get_title().get_text(),
        title_fontsize="small",
        alignment="left",
        ncols=columns,
        columnspacing=1,
        borderaxespad=0,
        frameon=False,
        loc="upper left",
        bbox_to_anchor=(0, 0),
        bbox_transform=offset_copy(axes.transAxes, figure, y=-_DROP, units="points"),
    )
