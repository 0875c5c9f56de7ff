"""Sweeps: a grid of runs in one folder, with one result file for each cell."""
