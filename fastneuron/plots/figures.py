"""The figure of a run or of a sweep."""

import os

from matplotlib.figure import Figure

from fastneuron.analysis.request import Request, Window
from fastneuron.analysis.results import Results, groups_of
from fastneuron.plots.run_figure import run_figure
from fastneuron.plots.style import figure_path, save, styled
from fastneuron.plots.sweep_figure import sweep_figure
from fastneuron.store.unstacking import is_sweep


def plot(
    results: Results,
    out: str | os.PathLike[str] | None = None,
    *,
    loss: str | None = None,
    window: Window | None = None,
    law: str | None = None,
) -> Figure:
    """Draw what `fastneuron.load` gave, and save it if `out` is a .png, .pdf or .svg path.

    The other arguments are those of `fit_rate`.
    """
    path = None if out is None else figure_path(out)
    request = Request(loss, window, law)
    groups = groups_of(results)
    rates = [group.rate(request) for group in groups]
    with styled():
        figure = sweep_figure(groups, rates) if is_sweep(results) else run_figure(groups[0].runs[0], rates[0])
    if path:
        save(figure, path)
    return figure
