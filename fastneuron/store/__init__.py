"""Result files: plain HDF5 that survives a kill at any instant. docs/file-format.md describes them.

Begin with `writer.py`, which commits a run's rows and its `checkpoint`, and with `reading.py`. `stacking.py`
joins a sweep's runs into one data set, and `unstacking.py` parts them again. `origin.py` and `following.py`
serve a run that goes on from another's last parameters.
"""

from fastneuron.store.layout import DIVERGED, FINISHED, OUTCOMES, RUNNING
from fastneuron.store.lock import Locked
from fastneuron.store.reading import Result, read_result

__all__ = ["DIVERGED", "FINISHED", "OUTCOMES", "RUNNING", "Locked", "Result", "read_result"]
