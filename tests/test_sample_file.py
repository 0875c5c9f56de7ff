from contextlib import nullcontext

import h5py
import numpy as np
import pytest

from fastneuron.errors import BadInput
from fastneuron.sample_file import check_fits_float32, checked_inputs, checked_labels, read_samples
from fastneuron.spec import Spec, load_spec

X = np.arange(20.0).reshape(5, 4)
Y = np.arange(5.0) - 2
FOLDED = X[:, :2] + 1j * X[:, 2:]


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


def test_every_form_gives_the_same_samples_and_digest(path, tmp_path):
    digest = read_samples(save(tmp_path / "clean.npz", x=X, y=Y)).digest
    forms = [X.astype(dtype) for dtype in ("f2", ">f4", ">f8", np.longdouble, "i2")]
    for x in [*forms, np.asfortranarray(X), FOLDED, FOLDED.astype(">c8"), np.asfortranarray(FOLDED)]:
        samples = read_samples(save(path, x=x, y=Y.astype(">f4")[:, None], notes=np.zeros(2)))
        assert samples.x.tolist() == X.tolist() and samples.y.tolist() == Y.tolist()
        assert samples.x.dtype == np.float64 and samples.x.flags.c_contiguous
        assert samples.x_test is None and samples.digest == digest


def test_the_digest_sees_every_array(path):
    arrays = {"x": X, "y": Y, "x_test": X[:2], "y_test": Y[:2]}
    changed = [arrays | {name: array + 1e-9} for name, array in arrays.items()]
    assert len({read_samples(save(path, **each)).digest for each in [arrays, *changed]}) == 5


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"X": X, "y": Y}, "no array named x .*'X'"),
        ({"x": X, "y": Y, "x_test": X}, "no array named y_test"),
        ({"x": X.T, "y": Y}, r"x has shape \(4, 5\)"),
        ({"x": X[:0], "y": Y[:0]}, "not empty"),
        ({"x": X, "y": Y[:4]}, r"y has shape \(4,\)"),
        ({"x": X, "y": Y + 0j}, "y must hold real numbers"),
        ({"x": X.astype("S4"), "y": Y}, "x must hold real or complex numbers"),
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
    assert load_spec(keys).data.samples == 5
    with nullcontext() if fits else pytest.raises(BadInput, match=r"largest value in x .* float32 cannot"):
        check_fits_float32(path)


def test_arrays_from_python():
    assert checked_inputs([1 + 2j, 3j], "x").tolist() == [[1, 2], [0, 3]]
    assert checked_labels([[1], [2]], 2, "y").tolist() == [1, 2]
    for bad in ([[1, 2], [3]], None, "text", [1.0, 2.0], np.ma.masked_equal(X, 7)):
        with pytest.raises(BadInput, match=r"^x "):
            checked_inputs(bad, "x")
