"""A user's own samples: x and y, and perhaps x_test and y_test, from an .npz, HDF5, netCDF or MATLAB file.

Begin with `reading.py`, which checks the samples and gives them in pieces. `formats.py` picks the module that
opens a file, and each of those gives its arrays as `stored.py` describes them.
"""

from fastneuron.sample_file.checks import checked_inputs, checked_labels
from fastneuron.sample_file.reading import (
    Piece,
    SampleFile,
    Sizes,
    digest_of,
    files_of,
    open_samples,
    read_sizes,
)

__all__ = [
    "Piece",
    "SampleFile",
    "Sizes",
    "checked_inputs",
    "checked_labels",
    "digest_of",
    "files_of",
    "open_samples",
    "read_sizes",
]
