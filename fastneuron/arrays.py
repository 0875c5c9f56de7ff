"""The names that annotations give to NumPy's arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Complexes = NDArray[np.complex128]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
State = NDArray[Any]  # a structured array of float64, with one entry for each start
