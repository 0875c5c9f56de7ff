"""A user's own samples: x and y, and perhaps x_test and y_test, from an .npz, HDF5, netCDF or MATLAB file."""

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
