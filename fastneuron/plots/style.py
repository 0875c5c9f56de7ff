"""How figures look, and how they are saved."""

import io
import os
from pathlib import Path
from typing import Any, TypeVar

import h5py
import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, NullLocator

from fastneuron.arguments import checked_path
from fastneuron.exceptions import BadInput
from fastneuron.store.rawfile import beside, explained_write_errors

FORMATS = (".png", ".pdf", ".svg")
PANEL_INCHES = (3.5, 2.9)  # one column of a journal
GREY = "0.6"
MOST_LOOKS = 6  # More lines than this in one panel cannot be told apart by their colours.

T = TypeVar("T")

# Okabe and Ito's colours, and a brown; black is for fits. Each has its own dashes, to differ in grey too.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#663300")
_DASHES = ("-", (0, (5, 1.5)), (0, (1, 1)), (0, (5, 1.2, 1, 1.2)), (0, (2.5, 2.5)), (0, (6, 1, 1, 1, 1, 1)))
_SCREEN_DPI = 130
_FEW_DECADES = 3
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_MARKERS = "os^Dv<>"

_SETTINGS: Any = {
    "font.size": 8.5,
    "axes.titlesize": 8.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.fontsize": 7,
    "legend.title_fontsize": 7,
    "legend.frameon": True,
    "legend.edgecolor": "none",
    "legend.framealpha": 0.75,
    "legend.handlelength": 2.8,
    "grid.color": "0.9",
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "text.usetex": False,  # the labels are not LaTeX, and a cluster seldom has it
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
    "savefig.dpi": 200,
}


def styled() -> Any:
    """Our Matplotlib settings, as a context or a decorator within which to draw."""
    return matplotlib.rc_context(_SETTINGS)


def look(number: int) -> dict[str, Any]:
    """The colour and dashes of the line with this number, as keywords of `Axes.plot`."""
    return {"color": _COLOURS[number % len(_COLOURS)], "linestyle": _DASHES[number % len(_DASHES)]}


def dots(number: int) -> dict[str, Any]:
    """The colour and marker of the points with this number. A colour that returns has another marker."""
    marker = _MARKERS[(number + number // len(_COLOURS)) % len(_MARKERS)]
    return look(number) | {"marker": marker, "linestyle": "none"}


def evenly(items: list[T], most: int) -> list[T]:
    """All the items, or `most` of them, evenly spaced from the first to the last."""
    return [items[round(place)] for place in np.linspace(0, len(items) - 1, min(most, len(items)))]


class ShownFigure(Figure):
    """A figure that a notebook shows by itself, also where pyplot has never been imported."""

    def _repr_png_(self) -> bytes:
        with io.BytesIO() as image, styled():
            self.savefig(image, format="png", dpi=_SCREEN_DPI)
            return image.getvalue()


def panels(columns: int, rows: int = 1, **options: Any) -> tuple[Figure, list[Axes]]:
    """A new figure and its panels, row by row. `options` go to `Figure.subplots`."""
    figure = ShownFigure((columns * PANEL_INCHES[0], rows * PANEL_INCHES[1]), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **options).flat)


def grid_shape(count: int, most_columns: int) -> tuple[int, int]:
    """The rows and columns for so many panels, with the fewest rows and then the fewest gaps."""
    rows = -(-count // most_columns)
    return rows, -(-count // rows)


def panel_grid(
    count: int, inches: tuple[float, float] = PANEL_INCHES, **options: Any
) -> tuple[Figure, list[Axes]]:
    """A new figure with `count` panels of this size, at most three in a row."""
    rows, columns = grid_shape(count, 3)
    figure, axes = panels(columns, rows, **options)
    figure.set_size_inches(columns * inches[0], rows * inches[1])
    for unused in axes[count:]:
        unused.remove()
    return figure, axes[:count]


def thin_ticks(figure: Figure) -> None:
    """Drop the minor ticks and typeset labels of axes with many decades. They are slow to draw."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if isinstance(axis.get_major_locator(), FixedLocator):
            continue
        if axis.get_scale() == "log" and np.ptp(np.log10(axis.get_view_interval())) > _FEW_DECADES:
            axis.set_minor_locator(NullLocator())
            axis.set_major_formatter(lambda tick, _: "10" + str(round(np.log10(tick))).translate(_RAISED))


def literal(text: str) -> str:
    """Escape a text so that Matplotlib will not read it as mathematics."""
    return text.replace("$", r"\$")


def figure_path(out: str | os.PathLike[str]) -> Path:
    """The path for a figure. It must name a known format, and neither a folder nor a result."""
    if (path := checked_path("the figure", out)).suffix.lower() not in FORMATS:
        raise BadInput(f"a figure's name must end in .png, .pdf or .svg, unlike {str(out)!r}")
    if path.is_dir():
        raise BadInput(f"{path} is a folder; the figure needs a file's name")
    if path.is_file() and h5py.is_hdf5(path):
        raise BadInput(f"{path} holds results, and a figure never replaces them; choose another output")
    return path


@styled()
def save(figure: Figure, out: str | os.PathLike[str]) -> None:
    """Save a figure as its suffix says. An earlier one of that name is replaced once the new one is whole."""
    path = figure_path(out)
    target = path.resolve()
    partial = beside(target, f"{os.getpid()}.partial")
    with explained_write_errors(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            figure.savefig(partial, format=path.suffix[1:].lower())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
