"""netCDF of every format gives its numbers, or is refused by its fault, and netCDF4 gets on with h5py."""

import re
import subprocess
import sys

import netCDF4
import numpy as np
import pytest
import xarray as xr

import fastneuron as fn
from fastneuron.sample_file import digest_of
from tests.support.sample_files import X, Y, assert_holds, hdf5, netcdf, refusal

ROW_7 = np.arange(12) == 7
FORMATS = ["NETCDF4", "NETCDF4_CLASSIC", "NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]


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


@pytest.mark.parametrize("engine", ["netcdf4", "h5netcdf", "scipy"])
def test_text_in_netcdf_is_no_label(path, engine):
    for labels in (list("01" * 6), ["cat", "dog"] * 6):
        xr.Dataset({"x": (("n", "k"), X), "y": ("n", labels)}).to_netcdf(path, engine=engine)
        assert "y must hold real or complex numbers, not text" in refusal(path)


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
