"""From a spec to recorded rows. This is the only package that drives the kernels for a run."""

from fastneuron.engine.simulation import Simulation
from fastneuron.engine.source import Rows

__all__ = ["Rows", "Simulation"]
