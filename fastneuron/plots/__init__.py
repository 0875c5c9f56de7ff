"""Figures of results, and the parts to build your own from. `figures.plot` is the way in.

Nothing here uses pyplot, so the figures need no display and leave no global state.
"""

from fastneuron.plots import backend as backend
from fastneuron.plots.figures import draw_rate, plot
from fastneuron.plots.legends import place_legends
from fastneuron.plots.lines import draw_spread
from fastneuron.plots.scaling_figure import draw_scaling
from fastneuron.plots.style import GREY, dots, look, panels, save, styled, thin_ticks

__all__ = [
    "GREY",
    "dots",
    "draw_rate",
    "draw_scaling",
    "draw_spread",
    "look",
    "panels",
    "place_legends",
    "plot",
    "save",
    "styled",
    "thin_ticks",
]
