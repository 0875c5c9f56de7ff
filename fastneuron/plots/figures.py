"""The figure of a run, of a sweep or of a scaling law."""

import os
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fastneuron.analysis.rate import Rate, curve_name
from fastneuron.analysis.request import FitWindow, Request
from fastneuron.analysis.results import rate_and_laws, rates_of
from fastneuron.analysis.scaling import Scaling
from fastneuron.analysis.sources import Coordinates, Results, holds_sweep, subjects_of, without_seed
from fastneuron.analysis.subjects import Subject
from fastneuron.exceptions import BadInput
from fastneuron.plots.legends import place_legends
from fastneuron.plots.lines import MedianCurve, draw_law, shown_starts
from fastneuron.plots.run_figure import run_figure
from fastneuron.plots.scaling_figure import scaling_figure
from fastneuron.plots.style import figure_path, save, styled, thin_ticks
from fastneuron.plots.sweep_figure import CellSketch, sweep_figure


def plot(
    results: "Results | Scaling",
    out: str | os.PathLike[str] | None = None,
    *,
    loss: str | None = None,
    window: FitWindow | None = None,
    law: str | None = None,
    exponent: float | None = None,
    of: str | None = None,
) -> Figure:
    """Draw a run, a sweep or what `fit_scaling` gives, and save it if `out` is a .png, .pdf or .svg path.

    The other arguments are those of `fit_rate`.
    """
    path = None if out is None else figure_path(out)
    request = Request(loss, window, law, exponent, of)
    with styled():
        if isinstance(results, Scaling):
            if request != Request():
                raise BadInput("a scaling law is drawn as it was fitted, and takes no options of a rate")
            figure = scaling_figure(results)
        elif holds_sweep(results):
            figure = sweep_figure(_cells(results, request))
        else:
            for _, subject in subjects_of(results, request):
                figure = run_figure(subject, *rate_and_laws(subject, request))
        place_legends(figure)
    thin_ticks(figure)
    if path:
        save(figure, path)
    return figure


def draw_rate(axes: Axes, results: Results, *, fit: bool = True, **line: Any) -> Rate:
    """Draw the loss of a run, or of one cell's seeds, with its law. `line` goes to `Axes.plot`."""
    cell, *others = _cells(results, Request())
    if others:
        raise BadInput("draw_rate takes one cell of a sweep; select it with .sel")
    axes.set(yscale="log", xlabel="step $t$", ylabel=curve_name(cell.rate.loss))
    cell.curve.draw(axes, **line)
    if fit:
        draw_law(axes, cell.rate, cell.curve.lowest)
    return cell.rate


def _cells(results: Results, request: Request) -> list[CellSketch]:
    """Fit each cell, and keep its median loss over the seeds that have converged starts, or else over all.

    The runs are read one at a time and only their curves are kept, so a large sweep fits in memory.
    """
    seeds = defaultdict(list)

    def sketched() -> Iterator[tuple[Coordinates, Subject]]:
        for coordinates, subject in subjects_of(results, request):
            starts, fate = shown_starts(subject)
            seeds[tuple(without_seed(coordinates).items())].append(
                (fate, MedianCurve.of_subject(subject, starts))
            )
            yield coordinates, subject

    cells = []
    for coordinates, rate in rates_of(sketched(), request):
        own = seeds[tuple(coordinates.items())]
        curves = [curve for fate, curve in own if fate == "converged"] or [curve for _, curve in own]
        cells.append(CellSketch(coordinates, rate, MedianCurve.of_seeds(curves)))
    return cells
