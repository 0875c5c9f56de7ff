"""From a spec to recorded rows. This is the only package that drives the kernels for a run."""

from fastneuron.engine.simulation import Rows, Simulation

__all__ = ["Rows", "Simulation"]
