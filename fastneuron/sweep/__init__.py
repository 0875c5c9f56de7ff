"""Sweeps: a grid of runs in one folder, with one result file for each cell."""

from fastneuron.store.unstacking import cells_of

__all__ = ["cells_of"]
