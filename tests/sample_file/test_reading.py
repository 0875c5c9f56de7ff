"""Samples are checked, oriented and digested alike, however they are named, typed and stored."""

import hashlib
import tracemalloc
from contextlib import nullcontext
from types import SimpleNamespace

import h5py
import numpy as np
import psutil
import pytest
import xarray as xr

import fastneuron as fn
from fastneuron.engine import Simulation
from fastneuron.exceptions import BadInput
from fastneuron.sample_file import (
    checked_inputs,
    checked_labels,
    digest_of,
    open_samples,
    read_sizes,
    reading,
)
from fastneuron.spec import Spec, load_spec

X = np.arange(20.0).reshape(5, 4)
Y = np.arange(5.0) - 2
FOLDED = X[:, :2] + 1j * X[:, 2:]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """Two rows of four columns."""
    monkeypatch.setattr(reading, "_PIECE_VALUES", 8)


def read_samples(path):
    with open_samples(path) as file:
        pieces = list(file.pieces())
    training = [piece for piece in pieces if not piece.is_test]
    assert [piece.first for piece in training] == list(range(0, file.sizes.samples, 2))
    x, y = (np.concatenate(parts) for parts in list(zip(*training, strict=True))[2:])
    x_test = (
        np.concatenate([piece.x for piece in pieces[len(training) :]]) if file.sizes.test_samples else None
    )
    return SimpleNamespace(x=x, y=y, x_test=x_test, digest=file.digest)


def save(path, **arrays):
    if path.suffix == ".npz":
        np.savez_compressed(path, **arrays)
    else:
        with h5py.File(path, "w") as file:
            file.update(arrays)
    return path


@pytest.fixture(params=["données.h5", "données.npz"])
def path(request, tmp_path):
    return tmp_path / request.param


def test_every_type_and_order_gives_the_same_samples_and_digest(path, tmp_path):
    digest = read_samples(save(tmp_path / "clean.npz", x=X, y=Y)).digest
    typed = [X.astype(dtype) for dtype in ("f2", ">f4", ">f8", np.longdouble, "i2")]
    for x in [*typed, np.asfortranarray(X), FOLDED, FOLDED.astype(">c8"), np.asfortranarray(FOLDED)]:
        samples = read_samples(save(path, x=x, y=Y.astype(">f4")[:, None], notes=np.zeros(2)))
        assert samples.x.tolist() == X.tolist() and samples.y.tolist() == Y.tolist()
        assert samples.x.dtype == np.float64
        assert samples.x_test is None and samples.digest == digest


def test_the_digest_sees_every_array(path):
    arrays = {"x": X, "y": Y, "x_test": X[:2], "y_test": Y[:2]}
    changed = [arrays | {name: array + 1e-9} for name, array in arrays.items()]
    assert len({read_samples(save(path, **each)).digest for each in [arrays, *changed]}) == 5


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"inputs": X, "y": Y}, "no array named x .*'inputs'"),
        ({"x": X, "y": Y, "x_test": X}, "no array named y_test"),
        ({"x": X.reshape(5, 2, 2), "y": Y}, r"x has shape \(5, 2, 2\)"),
        ({"x": X, "y": X}, r"y has shape \(5, 4\)"),
        ({"x": X[:0], "y": Y[:0]}, "not be empty"),
        ({"x": X, "y": Y[:3]}, r"y has shape \(3,\)"),
        ({"x": X.astype("S4"), "y": Y}, "x must hold real or complex numbers, not text"),
        ({"x": X, "y": Y.astype("S4")}, "y must hold real or complex numbers, not text"),
        ({"x": X, "y": Y, "x_test": X[:, :3], "y_test": Y}, "x_test has 3 real coordinates and x has 4"),
        ({"x": X, "y": Y, "x_test": X[:, :2], "y_test": Y}, "x_test has 2 real coordinates and x has 4"),
        ({"x": np.where(X == 13, np.nan, X), "y": Y}, "x has nan in row 3"),
        ({"x": X, "y": Y, "x_test": X, "y_test": np.where(Y == 0, np.inf, Y)}, "y_test has inf in row 2"),
    ],
)
def test_faults_name_the_array_and_the_row(path, arrays, words):
    with pytest.raises(BadInput, match=f"données.*{words}"):
        read_samples(save(path, **arrays))


def test_missing_and_damaged_files_are_refused(path):
    with pytest.raises(BadInput, match="No such file"):
        read_samples(path)
    whole = save(path, x=X, y=Y).read_bytes()
    for content in (b"", b"1,2,3\n", whole[: len(whole) // 2]):
        path.write_bytes(content)
        with pytest.raises(BadInput, match="données"):
            read_samples(path)


def test_pickled_arrays_are_not_loaded(tmp_path):
    with pytest.raises(BadInput, match="numbers, not object"):
        read_samples(save(tmp_path / "a.npz", x=X.astype(object), y=Y))


def test_a_spec_takes_its_sizes_from_a_file_beside_it(path):
    save(path, x=FOLDED, y=Y, x_test=X[:3], y_test=Y[:3])
    (path.parent / "a.toml").write_text(f'data.file = "{path.name}"', encoding="utf-8")
    spec = load_spec(path.parent / "a.toml")
    assert (spec.data.file, spec.data.dim, spec.data.samples, spec.data.test_samples) == (path, 2, 5, 3)
    assert spec.teacher is None and not spec.has_population_loss
    with pytest.raises(BadInput, match=r"data\.samples is 4, but data\.file makes it 5"):
        load_spec(spec, ["data.samples=4"])
    path.unlink()
    assert Spec.from_toml(spec.to_toml()) == spec


@pytest.mark.parametrize(("scale", "fits"), [(1e39, False), (1e-50, False), (1e30, True), (0, True)])
def test_float32_is_refused_where_it_would_lose_the_samples(path, scale, fits):
    keys = {"data.file": str(save(path, x=FOLDED.astype(complex) * scale, y=Y.astype(int)))}
    Simulation(load_spec(keys))
    with nullcontext() if fits else pytest.raises(BadInput, match=r"largest value in x .* float32 cannot"):
        Simulation(load_spec(keys | {"data.precision": "float32"}))


@pytest.mark.parametrize("x", [X[:, :3], X[:, :3].T, X[:, :1], X[:, 0]], ids=lambda x: str(x.shape))
def test_an_odd_number_of_columns_gets_one_of_zeros_unless_pairs_are_needed(path, x, tmp_path):
    columns = x.size // 5
    padded = save(tmp_path / "padded.npz", x=np.column_stack([X[:, :columns], np.zeros(5)]), y=Y)
    assert digest_of(save(path, x=x, y=Y)) == digest_of(padded)
    assert read_sizes(path, in_pairs=False) == ((columns + 1) // 2, 5, 0, "real")
    with pytest.raises(BadInput, match=f"odd number of real columns, {columns}, but a complex student"):
        load_spec({"data.file": path})


def test_a_real_student_learns_from_an_odd_number_of_columns(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_PIECE_VALUES", 2**10)
    x, taught = np.random.default_rng(0).standard_normal((500, 3)), [1, -2, 0.5]
    y = np.maximum(x @ taught, 0)
    file = save(tmp_path / "a.npz", x=x[:400], y=y[:400], x_test=x[400:], y_test=y[400:])
    keys = {"data.file": file, "student": {"kind": "real", "weights": [1, 0, 0, 7]}, "descent.steps": 3000}
    end = fn.load(fn.run(keys, tmp_path / "run.h5")).isel(repeat=0, step=-1)
    np.testing.assert_allclose(end.weights, [*taught, 7], atol=1e-9)
    assert end.test_loss < 1e-18
    network = {"data.file": file, "student.kind": "network"}
    assert load_spec(network).data.dim == 2
    with pytest.raises(BadInput, match="odd number of real columns"):
        load_spec(network | {"student.units": "complex"})


def test_arrays_from_python():
    assert checked_inputs([1 + 2j, 3j], "x").tolist() == [[1, 2], [0, 3]]
    assert checked_labels([[1], [2]], 2, "y").tolist() == [1, 2]
    for bad in ([[1, 2], [3]], None, "text", [1.0, 2.0], np.ma.masked_equal(X, 7)):
        with pytest.raises(BadInput, match=r"^x "):
            checked_inputs(bad, "x")


def virtual(path, source, name, shape=X.shape, rows=slice(None)):
    layout = h5py.VirtualLayout(X.shape, float)
    layout[rows] = h5py.VirtualSource(source, name, shape)[rows]
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("x", layout)
        file["y"] = Y
    return path


def matlab(path, x, y):
    """As `save -v7.3` does: transposed, behind a header, and with complex numbers as records."""
    if np.iscomplexobj(x):
        x = np.rec.fromarrays([x.real, x.imag], names="real,imag")
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in (("X", x), ("y", y)):
            file.create_dataset(name, data=array.T, compression="gzip").attrs["MATLAB_class"] = np.bytes_(
                "double"
            )
    return path


def netcdf(path, x=X, dims=("n", "k"), **encoding):
    arrays = xr.Dataset({"X": (dims, x), "Y": (dims[0], Y)})
    arrays.to_netcdf(path, engine="h5netcdf", encoding={"X": encoding})
    return path


def chunked(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=X, chunks=(3, 1), compression="gzip")
        file["y"] = Y
    return path


SAVED = {
    "virtual": lambda path: virtual(path, "part.h5", "inputs"),
    "virtual, same name": lambda path: virtual(path, "part.h5", "x"),
    "virtual, moved": lambda path: virtual(path, str(path.parent / "old" / "part.h5"), "x"),
    "link": lambda path: save(path, x=h5py.ExternalLink("part.h5", "inputs"), y=Y),
    "soft link": lambda path: save(path, x=h5py.SoftLink("/raw"), raw=X, y=Y),
    "chunked": chunked,
    "packed": lambda path: netcdf(path, dtype="i2", scale_factor=0.25, add_offset=3.0, _FillValue=-999),
    "dimensions named y and x": lambda path: netcdf(path, dims=("y", "x")),
    "matlab": lambda path: matlab(path, X, Y[:, None]),
    "matlab, complex": lambda path: matlab(path, FOLDED, Y[:, None]),
    "matlab, columns": lambda path: matlab(path, X.T, Y[None]),
    "transposed": lambda path: save(path, x=X.T.copy(), y=Y),
    "transposed npz": lambda path: save(path.with_suffix(".npz"), x=X.T.copy(), y=Y[None]),
    "transposed view": lambda path: save(path.with_suffix(".npz"), x=FOLDED.copy().T, y=Y),
    "capitals": lambda path: save(path.with_suffix(".npz"), X=X, Y=Y),
    "train": lambda path: save(path, X_train=X, train_y=Y),
}


@pytest.fixture
def beside_part(tmp_path):
    save(tmp_path / "part.h5", inputs=X, x=X, short=X[:3])
    return tmp_path / "a.h5"


@pytest.mark.parametrize("way", SAVED)
def test_files_as_people_save_them(way, beside_part):
    samples = read_samples(SAVED[way](beside_part))
    assert samples.x.tolist() == X.tolist() and samples.y.tolist() == Y.tolist()
    assert samples.digest == hashlib.sha256(b"(2, 5, 0)" + X.tobytes() + Y.tobytes()).hexdigest()


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (lambda path: virtual(path, "gone.h5", "x"), r"source 'x' in gone\.h5 is missing"),
        (lambda path: virtual(path, "part.h5", "gone"), r"source 'gone' in part\.h5 is missing"),
        (lambda path: virtual(path, "part.h5", "short"), "is too small"),
        (lambda path: virtual(path, "part.h5", "x", rows=slice(3)), "no source for 8 of its values"),
        (lambda path: virtual(path, ".", "x"), "its own source"),
        (lambda path: save(path, x=h5py.ExternalLink("gone.h5", "x"), y=Y), r"link to 'x' in gone\.h5"),
        (
            lambda path: netcdf(path, np.where(X == 13, np.nan, X), _FillValue=-9999.0),
            "masked value in row 3",
        ),
        (lambda path: save(path, **{"x/real": X, "y": Y}), "x is not an array"),
        (lambda path: save(path, X=X, x_train=X, y=Y), "both 'X' and 'x_train' could be x"),
        (lambda path: save(path, x=X[:4], y=Y[None, :4]), "could be the rows or the columns"),
    ],
)
def test_what_a_file_lacks_is_named(write, words, beside_part):
    with pytest.raises(BadInput, match=words):
        read_samples(write(beside_part))


def test_a_square_x_has_its_samples_as_the_test_samples_have_them_or_as_rows(path, caplog):
    samples = read_samples(save(path, x=X[:4].T, y=Y[:4], X_test=X.T, Y_test=Y))
    assert samples.x.tolist() == X[:4].tolist() and samples.x_test.tolist() == X.tolist()
    assert not caplog.text
    assert read_samples(save(path, x=X[:4], y=Y[:4])).x.tolist() == X[:4].tolist()
    assert "its rows are taken as the samples" in caplog.text


def test_the_digest_is_that_of_the_first_release(path, monkeypatch):
    save(path, x=X, y=Y, x_test=X[:3], y_test=Y[:3])
    for kept in (0, 10):
        monkeypatch.setattr(reading, "_KEPT_LABELS", kept)
        assert digest_of(path) == "81e1c1ae7739814b15bb5833dbd249ef81203836801e4b88264cd50580ee7a87"


def test_a_sweep_on_bad_samples_is_refused_before_anything_is_written(path):
    spec = {"data.file": save(path, x=X * 1e40, y=Y), "sweep": {"data.precision": ["float64", "float32"]}}
    with pytest.raises(BadInput, match="float32 cannot hold"):
        fn.run(spec, path.with_name("sweep"), overwrite=True)
    assert not path.with_name("sweep").exists()


def test_an_output_never_replaces_a_linked_file(beside_part):
    spec = {"data.file": virtual(beside_part, "part.h5", "x")}
    with pytest.raises(BadInput, match=r"a file that data\.file links to"):
        fn.run(spec, beside_part.with_name("part.h5"), overwrite=True)


@pytest.mark.parametrize("suffix", [".h5", ".npz"])
def test_extending_reads_the_file_once_into_little_more_than_its_tiles(suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_PIECE_VALUES", 2**14)
    x, path = np.random.default_rng(0).standard_normal((200_003, 8)), tmp_path / f"a{suffix}"
    np.savez(path, x=x, y=x[:, 0]) if suffix == ".npz" else save(path, x=x, y=x[:, 0])
    size, keys = path.stat().st_size, {"data.file": path, "repeats": 1, "descent.screening": False}
    keys["descent.step_size"] = 0.1  # Choosing one takes a reading of its own.
    fn.run(keys | {"descent.steps": 1}, tmp_path / "run.h5")
    before = psutil.Process().io_counters().read_chars
    fn.run(keys | {"descent.steps": 2}, tmp_path / "run.h5")
    assert size < psutil.Process().io_counters().read_chars - before < 1.2 * size
    tracemalloc.start()
    Simulation(load_spec(keys | {"data.memory": int(2.4 * size)}), threads=1)  # half is left to Python
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.25 * size
