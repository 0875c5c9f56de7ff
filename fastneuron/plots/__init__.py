"""Figures of results. They use no pyplot, so they need no display and leave no global state."""

from fastneuron.plots.figures import plot

__all__ = ["plot"]
