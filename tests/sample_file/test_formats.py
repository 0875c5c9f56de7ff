"""Files as netCDF4, SciPy, h5py and MATLAB write them: each gives its numbers, or is refused by its fault."""

import hashlib
import re
import struct
import subprocess
import sys

import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import xarray as xr

import fastneuron as fn
from fastneuron.sample_file import digest_of, open_samples, read_sizes, reading, remembering

X = np.arange(48.0).reshape(12, 4) / 4
Y = np.arange(12.0)
ROW_7 = np.arange(12) == 7
FORMATS = ["NETCDF4", "NETCDF4_CLASSIC", "NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]


@pytest.fixture(autouse=True)
def pieces_of_five_rows(monkeypatch):
    monkeypatch.setattr(reading, "_PIECE_VALUES", 20)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "samples"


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


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("rows", [12, None])
def test_netcdf_of_every_format(path, format, rows):
    assert_holds(netcdf(path, format=format, rows=rows))
    assert_holds(netcdf(path, Y, "i2", {"scale_factor": 0.5, "add_offset": 3.0}, format=format, rows=rows))
    assert_holds(netcdf(path, 20 * Y, "i1", {"_Unsigned": "true"}, format=format, rows=rows), y=20 * Y)
    assert_holds(netcdf(path, Y, "f4", {"valid_range": [0, 11]}, format=format, rows=rows))


@pytest.mark.parametrize("compression", ["zlib", "zstd", "bzip2", "szip"])
def test_compressed_netcdf(path, compression):
    assert_holds(netcdf(path, compression=compression))


def test_netcdf_that_h5netcdf_compressed_with_lzf(path):
    arrays = xr.Dataset({"x": (("n", "k"), X), "y": ("n", Y)})
    packed = {"compression": "lzf", "dtype": "i2", "scale_factor": 0.25, "_FillValue": -1}
    arrays.to_netcdf(path, engine="h5netcdf", encoding={"x": packed, "y": {"compression": "lzf"}})
    assert_holds(path)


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


@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_64BIT_DATA"])
@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "f4", "f8"])
def test_masked_and_unwritten_labels_of_every_type(path, format, dtype):
    for y in (np.ma.masked_array(Y, ROW_7), Y[:7]):
        assert "y has a masked value in row 7" in refusal(netcdf(path, y, dtype, format=format))


@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_CLASSIC"])
@pytest.mark.parametrize(
    "options",
    [
        {"attributes": {"valid_range": [-1.0, 6.5]}},
        {"attributes": {"valid_max": 6.5}},
        {"attributes": {"valid_min": -6.5}, "y": -Y},
        {"attributes": {"missing_value": 7.0}},
        {"attributes": {"missing_value": [9.0, 7.0]}},
        {"attributes": {"scale_factor": 0.5}, "dtype": "i2", "y": Y[:7]},
        {"fill_value": 7.0},
        {"fill_value": False, "y": np.ma.masked_array(Y, ROW_7)},
    ],
    ids=str,
)
def test_each_way_that_netcdf_marks_a_missing_value(path, format, options):
    assert "y has a masked value in row 7" in refusal(netcdf(path, format=format, **options))


@pytest.mark.parametrize("fill_value", [None, False])
def test_a_variable_that_stops_short_of_its_unlimited_dimension(path, fill_value):
    message = refusal(netcdf(path, Y[:7], rows=None, fill_value=fill_value))
    assert "y has values that were never written, as in row 7" in message


def test_a_run_on_a_missing_value_writes_nothing(path):
    with pytest.raises(fn.BadInput, match="y has a masked value in row 7"):
        fn.run({"data.file": netcdf(path, Y[:7], "i4")}, path.with_name("run.h5"))
    assert list(path.parent.iterdir()) == [path]


def test_pixels_may_take_every_value_of_a_byte(path):
    pixels = (255 - 4 * X).astype("u1")
    assert_holds(netcdf(path, x=pixels), pixels)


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


@pytest.mark.parametrize("format", FORMATS)
def test_netcdf_that_was_cut_short(path, format):
    whole = netcdf(path, format=format).read_bytes()
    path.write_bytes(whole[:-8])
    assert re.search("ends before its arrays do|truncated file", refusal(path))


@pytest.mark.parametrize("length", [1, 900, 5000, 50_000])
def test_small_netcdf_3_with_a_header_of_any_length(path, length):
    arrays = xr.Dataset({"x": (("n", "k"), X), "y": ("n", Y.astype("i4"))}, attrs={"history": "h" * length})
    arrays.to_netcdf(path, engine="scipy")
    assert_holds(path)
    whole = path.read_bytes()
    for lost in (1, 100, 500):
        path.write_bytes(whole[:-lost])
        assert "ends before its arrays do" in refusal(path)


def test_complex_netcdf(path):
    arrays = xr.Dataset({"x": (("n", "k"), X[:, :2] + 1j * X[:, 2:]), "y": ("n", Y)})
    arrays.to_netcdf(path, engine="netcdf4", auto_complex=True)
    assert_holds(path)
    arrays.to_netcdf(path, engine="h5netcdf", invalid_netcdf=True)
    assert_holds(path)


@pytest.mark.parametrize("name", ["a\\b.nc", "a#mode=zarr,file", "données [1]?.nc"])
def test_a_name_is_only_ever_a_local_path(path, name):
    assert_holds(netcdf(path).rename(path.with_name(name)))


def test_a_url_is_a_file_that_is_not_there(tmp_path):
    with pytest.raises(fn.BadInput, match=f"{tmp_path}/file:.*No such file"):
        fn.run({"data.file": netcdf(tmp_path / "a.nc").as_uri()}, "out.h5")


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


@pytest.mark.parametrize("compressed", [False, True], ids=["v6", "v7"])
def test_matlab_up_to_v7(path, compressed):
    others = {"notes": "text", "options": {"a": 1}}
    for x, y in [(X, Y[:, None]), (X.T, Y.astype("u1")), (X[:, :2] + 1j * X[:, 2:], Y)]:
        scipy.io.savemat(path, others | {"X": x, "y": y}, appendmat=False, do_compression=compressed)
        assert_holds(path)
    whole = path.read_bytes()
    for kept in (128, 130, 140, 180, len(whole) // 2, len(whole) - 8):
        path.write_bytes(whole[:kept])
        assert re.search("SciPy cannot read|no array named", refusal(path))


def test_matlab_objects_beside_the_samples_do_no_harm(path):
    def element(kind, content):
        return struct.pack("=II", kind, len(content)) + content + bytes(-len(content) % 8)

    def save(**arrays):
        """With two string arrays as MATLAB writes them: objects of class 17, which have no shape."""
        scipy.io.savemat(path, arrays, appendmat=False)
        names = b"".join(element(1, name) for name in (b"y", b"MCOS", b"string"))
        strings = element(14, element(6, struct.pack("=II", 17, 0)) + names + element(14, b""))
        path.write_bytes(path.read_bytes() + 2 * strings)
        return path

    assert_holds(save(x=X, y_train=Y))
    assert "strings, tables and categorical arrays are not numbers" in refusal(save(x=X))


def test_a_sweep_does_not_load_a_matlab_file_for_each_cell(path, monkeypatch):
    monkeypatch.setattr(remembering, "_SETTLED_SECONDS", 0)
    scipy.io.savemat(path, {"x": X, "y": Y}, appendmat=False)
    assert read_sizes(path, in_pairs=True) == (2, 12, 0, "real")
    with monkeypatch.context() as patch:
        patch.delattr(scipy.io, "loadmat")
        assert read_sizes(path, in_pairs=True) == (2, 12, 0, "real")
    scipy.io.savemat(path, {"x": X[:5], "y": Y[:5]}, appendmat=False)
    assert read_sizes(path, in_pairs=True) == (2, 5, 0, "real")


@pytest.mark.parametrize(
    ("y", "words"),
    [
        (np.array(list("ab" * 6)), "y must hold real or complex numbers, not text"),
        (Y.astype(object), "not object"),
        ({"labels": Y}, "not records"),
        (scipy.sparse.csc_array(Y[:, None]), "y is sparse"),
        (scipy.sparse.csc_array(Y[:, None] > 3), "y is sparse"),
    ],
)
def test_matlab_labels_that_are_not_numbers(path, y, words):
    scipy.io.savemat(path, {"x": X, "y": y}, appendmat=False)
    assert words in refusal(path)


@pytest.mark.parametrize(
    ("attributes", "words"),
    [
        ({"MATLAB_class": b"char"}, "x is text"),
        ({"MATLAB_class": b"categorical"}, "class 'categorical'"),
        ({"MATLAB_class": b"double", "MATLAB_empty": 1}, "x is empty"),
    ],
)
def test_matlab_v73_stores_other_things_as_integers(path, attributes, words):
    assert words in refusal(hdf5(path, attributes=attributes, x=X.astype("u2")))


@pytest.mark.parametrize("engine", ["netcdf4", "h5netcdf", "scipy"])
def test_text_in_netcdf_is_no_label(path, engine):
    for labels in (list("01" * 6), ["cat", "dog"] * 6):
        xr.Dataset({"x": (("n", "k"), X), "y": ("n", labels)}).to_netcdf(path, engine=engine)
        assert "y must hold real or complex numbers, not text" in refusal(path)


def test_tables_of_pandas_are_named(path):
    with h5py.File(path, "w") as file:  # as DataFrame.to_hdf lays them out
        file["df/block0_values"] = X
        file["df"].attrs["pandas_type"] = b"frame"
    assert "pandas tables" in refusal(path)


TABLE = pd.DataFrame(np.column_stack([X, Y]), columns=["a", "b", "c", "d", "label"])
TEXTS = {
    "plain": lambda path: np.savetxt(path, TABLE, delimiter=","),
    "spaces": lambda path: np.savetxt(path, TABLE, header="a b c d label"),
    "header": lambda path: TABLE.to_csv(path, index=False),
    "index": lambda path: TABLE.to_csv(path),
    "tabs and an index": lambda path: TABLE.to_csv(path, sep="\t"),
    "quoted, as R does": lambda path: TABLE.to_csv(path, quoting=1),
    "spreadsheet": lambda path: TABLE.to_csv(
        path, sep=";", header=False, index=False, encoding="utf-8-sig", lineterminator="\r\n"
    ),
}


def conversions(path):
    return re.findall(r"`(import numpy .*?\))`", refusal(path))


@pytest.mark.parametrize("form", TEXTS)
def test_the_refusal_of_csv_shows_a_conversion_that_works(form, tmp_path):
    path = tmp_path / 'Bob\'s "data"\\n.csv'
    TEXTS[form](path)
    path.with_suffix(".npz").write_text("precious")
    (code,) = conversions(path)
    exec(code, {})
    assert_holds(path.with_name(f"{path.stem}-2.npz"))
    assert path.with_suffix(".npz").read_text() == "precious"


def test_the_conversion_of_csv_drops_no_row(path):
    path.write_text("a,b,label\n1,2,3\n#N/A,2,3\n")
    (code,) = conversions(path)
    with pytest.raises(ValueError, match="#N/A"):
        exec(code, {})


@pytest.mark.parametrize(("choice", "array"), [(0, TABLE), (1, X)], ids=["a table", "x alone"])
def test_the_refusal_of_npy_shows_conversions_that_work(choice, array, tmp_path):
    np.save("it's.npy", array)
    np.save("y.npy", Y)
    exec(conversions(tmp_path / "it's.npy")[choice], {})
    assert_holds(tmp_path / "it's.npz")


def python(code, folder):
    ended = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")
    return ended.stdout.split()


@pytest.mark.parametrize("libraries", ["h5py, netCDF4", "netCDF4, h5py"])
def test_both_libraries_work_in_one_program_that_holds_the_file_open(libraries, tmp_path):
    with netCDF4.Dataset(netcdf(tmp_path / "a.nc", compression="zstd"), "a") as file:
        file.createVariable("note", str)[...] = "text"
    hdf5(tmp_path / "a.h5", compression="gzip")
    code = f"""
import pathlib, {libraries}
from fastneuron.sample_file import digest_of
with netCDF4.Dataset("a.nc") as held:
    for name in ("a.nc", "a.h5") * 2:
        print(held["note"][...], digest_of(pathlib.Path(name)))
"""
    assert python(code, tmp_path) == ["text", digest_of(tmp_path / "a.h5")] * 4


def test_netcdf4_is_imported_only_for_a_file_that_needs_it(tmp_path):
    hdf5(tmp_path / "a.h5")
    code = """
import contextlib, io, pathlib, sys
from fastneuron.cli import main
from fastneuron.sample_file import digest_of
with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
    for words in ("--help", "run real-learns-real --set data.mode=population --set descent.steps=9"):
        main(words.split(), standalone_mode=False)
digest_of(pathlib.Path("a.h5"))
print("netCDF4" in sys.modules)
"""
    assert python(code, tmp_path) == ["False"]
    assert (tmp_path / "real-learns-real.h5").exists()


@pytest.mark.parametrize("sweep", [{}, {"sweep": {"student.kind": ["real", "complex"], "seed": [0, 1]}}])
def test_results_pass_through_the_default_engine_of_xarray_which_is_netcdf4(sweep, tmp_path):
    spec = {"data.mode": "population", "descent.steps": 20, "repeats": 2} | sweep
    out = fn.run(spec, tmp_path / ("sweep" if sweep else "run.h5"), threads=1, progress=False)
    result = fn.load(out)
    result.to_netcdf(tmp_path / "copy.nc")
    xr.testing.assert_equal(fn.load(tmp_path / "copy.nc"), result)
    with xr.open_dataset(fn.collect(out, tmp_path / "all.h5") if sweep else out) as plain:
        np.testing.assert_array_equal(plain.population_loss, result.population_loss)
        assert plain.population_loss.dims == result.population_loss.dims
