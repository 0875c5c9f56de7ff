"""HDF5 as h5py and others write it gives its numbers, or is refused by its fault."""

import re

import h5py
import numpy as np
import pytest

from fastneuron.sample_file import digest_of, open_samples
from tests.support.sample_files import X, Y, assert_holds, hdf5, netcdf, refusal, virtual


def test_hdf5_that_is_compressed_with_blosc_as_pytables_does(path):
    labels = np.arange(1200.0)
    netcdf(path, labels, x=np.tile(X, (100, 1)), rows=1200, compression="blosc_lz4")
    digest = digest_of(path)
    with h5py.File(path, "a") as file:
        del file.attrs["_NCProperties"]
    assert digest_of(path) == digest
    with open_samples(path) as file:
        assert np.concatenate([piece.y for piece in file.pieces()]).tolist() == labels.tolist()


def test_a_compressor_that_is_not_installed_is_named(path):
    hdf5(path, None, chunks=X.shape, compression=400, allow_unknown_filter=True)
    with h5py.File(path, "a") as file:
        file["x"].id.write_direct_chunk((0, 0), b"compressed")
    assert "x is compressed with filter 400" in refusal(path)


def test_plain_hdf5_has_no_default_fill_value(path):
    counts = (65535 - 4 * X).astype("u2")
    assert_holds(hdf5(path, x=counts), counts)


@pytest.mark.parametrize(
    ("x", "attributes", "words"),
    [
        (X.astype("f4"), {"missing_value": 1e20}, r"cannot decode x \(missing_value not used"),
        (X.astype("i2"), {"valid_max": 6.5}, r"cannot decode x \(valid_max not used"),
        (X, {"scale_factor": "half"}, r"cannot decode x \(invalid scale_factor"),
        (X, {"valid_min": True}, r"cannot hold one of the attributes of x \(valid_min"),
        (X, {"scale_factor": 1, "add_offset": 0}, "would round x"),
        (X.astype("f2"), {"scale_factor": 2.0}, "scale_factor, which netCDF cannot apply to float16"),
    ],
)
def test_an_attribute_that_netcdf_would_ignore_is_refused(path, x, attributes, words):
    assert re.search(words, refusal(hdf5(path, attributes=attributes, x=x)))


@pytest.mark.parametrize(
    ("x", "attributes"),
    [
        (
            (4 * X + 200).astype("u1").view("i1"),
            {"_Unsigned": "true", "scale_factor": 0.25, "add_offset": -50.0},
        ),
        ((4 * X).astype(">i4"), {"scale_factor": [0.25], "_FillValue": [-1], "valid_range": [0, 47]}),
    ],
)
def test_packed_plain_hdf5(path, x, attributes):
    assert_holds(hdf5(path, attributes=attributes, x=x))


def test_the_attributes_of_netcdf_hold_in_plain_hdf5_and_through_links(path):
    assert "x has a masked value in row 7" in refusal(hdf5(path, attributes={"_FillValue": 7}))
    packed = hdf5(path.with_name("packed.h5"), attributes={"scale_factor": 0.25}, x=(4 * X).astype("i2"))
    with h5py.File(packed, "a") as file:
        file["broken"] = h5py.SoftLink("/gone")  # with which netCDF4 cannot open the file
    assert_holds(packed)
    with h5py.File(path, "w") as file:
        file.update(X=h5py.ExternalLink(packed.name, "x"), y=Y)
    assert_holds(path)
    virtual(path, packed, "i2", scale_factor=0.25)
    assert_holds(path)


@pytest.mark.parametrize(
    ("written", "options", "row"),
    [
        (None, {}, 0),
        (None, {"chunks": (4, 4)}, 0),
        (slice(8), {"chunks": (4, 4)}, 8),
        (slice(8), {"chunks": (4, 2), "compression": "gzip"}, 8),
        ([0, 1, 2, 3, 8, 9, 10, 11], {"chunks": (4, 4)}, 4),
        ((slice(None), slice(2)), {"chunks": (4, 2)}, 0),
        (slice(8), {"chunks": (4, 4), "attributes": {"scale_factor": 2.0}}, 8),
        ((slice(None), slice(8)), {"chunks": (2, 4), "x": X.T}, 8),
        ((slice(None), slice(8)), {"chunks": (2, 4), "x": X.T, "attributes": {"MATLAB_class": "double"}}, 8),
    ],
)
def test_hdf5_that_was_never_written(path, written, options, row):
    message = refusal(hdf5(path, written, **options))
    assert f"x has values that were never written, as in row {row} " in message


def test_the_fill_value_that_a_writer_chose_marks_what_it_left_out(path):
    assert "x has a masked value in row 7" in refusal(hdf5(path, slice(7), fillvalue=-1))
    packed = hdf5(path, slice(7), {"scale_factor": 0.25}, (4 * X).astype("i1"), fillvalue=-1)
    assert "x has a masked value in row 7" in refusal(packed)
    assert_holds(hdf5(path, fillvalue=-1))
    assert_holds(hdf5(path, fillvalue=0))


def test_a_virtual_dataset_needs_what_it_takes_from_a_source_to_be_written(path):
    source, longer = path.with_name("source.h5"), np.tile(X, (2, 1))
    assert_holds(virtual(path, hdf5(source, slice(12), x=longer, chunks=(4, 4))))
    hdf5(source, slice(8), x=longer, chunks=(4, 4))
    assert "as in row 8 (counting from 0) of its source '/x' in" in refusal(path)
    hdf5(source, slice(7), x=longer, fillvalue=-1)
    assert "x has a masked value in row 7" in refusal(path)


def test_a_virtual_dataset_that_grows_with_its_source(path):
    source = hdf5(path.with_name("source.h5"), maxshape=(None, 4))
    layout, rows = h5py.VirtualLayout(X.shape, float, (None, 4)), slice(h5py.h5s.UNLIMITED)
    layout[rows] = h5py.VirtualSource(source.name, "x", X.shape, maxshape=(None, 4))[rows]
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("x", layout)
        file["y"] = Y
    assert_holds(path)


def test_external_storage_that_is_too_short(path):
    raw = path.with_name("x.bin")
    assert_holds(hdf5(path, external=raw))
    raw.write_bytes(X[:-1].tobytes())
    assert "x.bin, which is too short" in refusal(path)


def test_tables_of_pandas_are_named(path):
    with h5py.File(path, "w") as file:  # as DataFrame.to_hdf lays them out
        file["df/block0_values"] = X
        file["df"].attrs["pandas_type"] = b"frame"
    assert "pandas tables" in refusal(path)
