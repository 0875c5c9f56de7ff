"""From a spec to recorded rows. This is the only package that drives the kernels for a run.

Begin with `simulation.py`. It picks one of the sources of gradients in the subpackages, which `source.py`
defines, and each of those joins itself to the shared descent through `stepper.py`.
"""

from fastneuron.engine.simulation import Simulation
from fastneuron.engine.source import Rows

__all__ = ["Rows", "Simulation"]
