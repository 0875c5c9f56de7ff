"""Small sample files in several formats, and what the reader makes of one."""

import hashlib

import h5py
import netCDF4
import numpy as np
import pytest

import fastneuron as fn
from fastneuron.sample_file import digest_of

X = np.arange(48.0).reshape(12, 4) / 4
Y = np.arange(12.0)


def assert_holds(path, x=X, y=Y):
    numbers = b"(2, 12, 0)" + np.asarray(x, float).tobytes() + np.asarray(y, float).tobytes()
    assert digest_of(path) == hashlib.sha256(numbers).hexdigest()


def refusal(path):
    with pytest.raises(fn.BadInput) as caught:
        digest_of(path)
    assert repr(str(path)) in str(caught.value) and "\n" not in str(caught.value)
    return str(caught.value)


def netcdf(path, y=Y, dtype="f8", attributes=(), *, x=X, format="NETCDF4", rows=12, **options):
    """The type, attributes and options are those of y, which may be shorter than x."""
    with netCDF4.Dataset(path, "w", format=format) as file:
        file.createDimension("n", rows)
        file.createDimension("k", 4)
        file.createVariable("x", x.dtype, ("n", "k"))[:] = x
        labels = file.createVariable("y", dtype, ("n",), **options)
        labels.setncatts(dict(attributes))
        labels[: len(y)] = y
    return path


def hdf5(path, written=slice(None), attributes=(), x=X, **options):
    with h5py.File(path, "w") as file:
        inputs = file.create_dataset("x", x.shape, x.dtype, **options)
        inputs.attrs.update(attributes)
        if written is not None:
            inputs[written] = x[written]
        file["y"] = Y
    return path


def virtual(path, source, dtype=float, **attributes):
    """x is the first 12 rows of the source's x."""
    with h5py.File(source) as file:
        shape = file["x"].shape
    layout = h5py.VirtualLayout(X.shape, dtype)
    layout[:] = h5py.VirtualSource(source.name, "x", shape)[:12]
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("x", layout, fillvalue=1).attrs.update(attributes)
        file["y"] = Y
    return path
