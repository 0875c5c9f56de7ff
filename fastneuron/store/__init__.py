"""Result files: plain HDF5 that survives a kill at any instant. docs/file-format.md describes them."""

from fastneuron.store.layout import DIVERGED, FINISHED, OUTCOMES, RUNNING
from fastneuron.store.lock import Locked
from fastneuron.store.reading import Result, read_result

__all__ = ["DIVERGED", "FINISHED", "OUTCOMES", "RUNNING", "Locked", "Result", "read_result"]
