"""Sweeps: a grid of runs in one folder, with one result file for each cell.

Begin with `folder.py`, which has `Sweep` and `Cell`. `grid.py` makes them from a spec, `update.py` lays them
over what the folder already holds, and `running.py` runs them. `status.py` and `reading.py` read the folder.
"""
