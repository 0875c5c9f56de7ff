"""A file's y decides whether the labels are complex, in every format."""

import h5py
import numpy as np
import pytest
import scipy.io
import xarray as xr

import fastneuron as fn
from fastneuron.sample_file import digest_of, open_samples
from fastneuron.spec import load_spec

X = np.arange(24.0).reshape(6, 4)
Y = np.arange(6.0) - 2 + 1j * np.arange(6.0) ** 2


def in_hdf5(path, y):
    with h5py.File(path, "w") as file:
        file.update(x=X, y=y)


WRITERS = {
    "single.npz": lambda path: np.savez(path, x=X, y=Y.astype(">c8")[:, None]),
    "own.h5": lambda path: in_hdf5(path, Y),
    "as-matlab-7.3.h5": lambda path: in_hdf5(path, Y.view([("real", "f8"), ("imag", "f8")])[None]),
    "own.mat": lambda path: scipy.io.savemat(path, {"x": X, "y": Y}),
    "own.nc": lambda path: xr.Dataset({"x": (("n", "k"), X), "y": ("n", Y)}).to_netcdf(
        path, engine="netcdf4", auto_complex=True
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_labels(name, tmp_path):
    np.savez(tmp_path / "clean.npz", x=X, y=Y)
    WRITERS[name](path := tmp_path / name)
    with open_samples(path) as file:
        assert np.concatenate([piece.y for piece in file.pieces()]).tolist() == Y.tolist()
    assert digest_of(path) == digest_of(tmp_path / "clean.npz")
    assert load_spec({"data.file": path}).data.labels == "complex"


def test_real_labels_beside_complex_ones_get_an_imaginary_part_of_zero(tmp_path):
    np.savez(tmp_path / "a.npz", x=X, y=Y.real, x_test=X, y_test=Y)
    with open_samples(tmp_path / "a.npz") as file:
        labels = [piece.y for piece in file.pieces()]
    assert all(each.dtype == complex for each in labels)
    assert np.concatenate(labels).tolist() == [*Y.real, *Y]


def test_a_spec_cannot_drop_the_imaginary_part_and_a_missing_one_is_found(tmp_path):
    np.savez(path := tmp_path / "a.npz", x=X, y=Y)
    with pytest.raises(fn.BadInput, match=r"data\.labels is real, but data\.file makes it complex"):
        load_spec({"data.file": path, "data.labels": "real"})
    np.savez(path, x=X, y=np.where(Y.real == 1, complex(1, np.nan), Y))
    with pytest.raises(fn.BadInput, match="y has nan in row 3"):
        load_spec({"data.file": path})
