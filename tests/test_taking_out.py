"""A run's samples, students, teacher and overlaps, against what the run itself recorded."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import fastneuron as fn
from fastneuron import BadInput
from tests.references import naive
from tests.support.paths import DATA

SMALL = {
    "repeats": 2,
    "data.dim": 2,
    "data.samples": 203,
    "data.test_samples": 50,
    "descent.steps": 12,
    "descent.screening": False,
}
NETWORKS = {"teacher.kind": "network", "student.kind": "network", "student.width": 2}
COMPLEX_UNITS = NETWORKS | {"teacher.units": "complex", "student.units": "complex"}
BIASES = {"teacher.bias": True, "student.bias": True}
CARDIOIDS = NETWORKS | {
    "student.activation": "cardioid",
    "teacher.activation": "cardioid",
    "data.labels": "complex",
}


def run(keys):
    return fn.run(SMALL | keys, progress=False)


def loss_of(model, x, y):
    return np.mean(np.abs(model(x) - y) ** 2) / 2


def from_file(**keys):
    x = np.random.default_rng(0).normal(size=(253, 3))
    np.savez("mine.npz", x=x[:203], y=np.abs(x[:203, 0]), x_test=x[203:], y_test=x[203:, 1])
    return {"data.file": "mine.npz", "student.kind": "real"} | keys


@pytest.mark.parametrize(
    "keys",
    [
        lambda: {"data.noise": 0.1, "data.scales": [1, 3], "data.inputs": "uniform"},
        lambda: {"data.precision": "float32", "student.kind": "real"} | BIASES,
        lambda: {"data.mode": "fresh"},
        lambda: {"data.batch": 37},
        lambda: COMPLEX_UNITS | BIASES,
        lambda: NETWORKS | BIASES,
        lambda: CARDIOIDS,
        lambda: {"student.kind": "real", "student.activation": "leaky_relu", "student.learn_parameter": True},
        lambda: from_file(**{"data.precision": "float32"}),
        lambda: from_file(**{"data.batch": 37}),
    ],
)
def test_the_models_on_the_samples_give_the_recorded_losses(keys):
    """In float32 too they agree to 1e-12, which the samples before rounding would not."""
    results = fn.load(path := run(keys := keys()))
    for source, repeat, step in [(path, 0, 0), (results, 1, 5), (results.isel(repeat=[1], step=-1), 1, 12)]:
        model, row = fn.model_at(source, repeat, step), results.sel(repeat=repeat, step=step)
        x, y = fn.samples(source, step=step, repeat=repeat)
        assert x.dtype == y.real.dtype == keys.get("data.precision", "float64")
        assert loss_of(model, x, y) == pytest.approx(row.train_loss.item(), rel=1e-12)
        assert loss_of(model, *fn.samples(source, test=True)) == pytest.approx(
            row.test_loss.item(), rel=1e-12
        )
        some = fn.samples(source, step=step, repeat=repeat, first=17, count=11)
        assert np.array_equal(some[0], x[17:28])
        assert np.array_equal(some[1], y[17:28])
    if not keys.keys() & {"data.file", "data.noise"}:
        np.testing.assert_allclose(fn.teacher_of(path)(x), y, atol=10 * np.finfo(x.dtype).eps)


def test_an_epochs_batches_hold_each_sample_once():
    path = run({"data.samples": 1500, "data.batch": 700})
    batches = [fn.samples(path, step=step, repeat=1)[0] for step in (3, 4, 5)]
    assert list(map(len, batches)) == [700, 700, 100]
    assert np.array_equal(np.sort(np.vstack(batches), axis=0), np.sort(fn.samples(path)[0], axis=0))


def test_vast_samples_come_only_in_ranges():
    path = run({"data.samples": 1e12, "data.batch": 4})
    with pytest.raises(BadInput, match="take them in ranges"):
        fn.samples(path)
    x, y = fn.samples(path, first=10**12 - 5, count=100)
    assert x.shape == (5, 4)
    np.testing.assert_allclose(y, np.maximum(x @ fn.teacher_of(path).weights, 0), atol=1e-15)
    assert len(fn.samples(path, first=10**12)[0]) == 0


def test_a_changed_file_is_refused():
    path = run(from_file())
    with np.load("mine.npz") as old:
        arrays = dict(old)
    arrays["y_test"][-1] += 1e-9
    np.savez("mine.npz", **arrays)
    with pytest.raises(BadInput, match="no longer the ones"):
        fn.samples(path, count=1)
    with pytest.raises(BadInput, match="no teacher"):
        fn.teacher_of(path)
    assert set(fn.overlaps(path)) == {"Q"}


def test_what_was_not_recorded_is_refused():
    starts = {"student.weights": [[1, 0, 0, 1], [0, 0, 0, 0]], "student.phase": 1, "record.per_decade": 2}
    path = run(starts | {"descent.step_size": 1e60, "student.kind": "real", "student.phase": None})
    results = fn.load(path)
    fresh, batches = run({"data.mode": "fresh"}), run({"data.batch": 37})
    for call, complaint in [
        (lambda: fn.model_at(path, 1, 7), "the nearest: 3 and 10"),
        (lambda: fn.model_at(path, 1, -2), "step must be"),
        (lambda: fn.model_at(results.sel(repeat=[1]), 0), "no start 0"),
        (lambda: fn.model_at(results.isel(input=[0, 1]), 1), "select only repeats and steps"),
        (lambda: fn.samples(fresh), "say which with step="),
        (lambda: fn.samples(batches, step=1), "say whose with repeat="),
        (lambda: fn.samples(Path()), "takes one run"),
    ]:
        with pytest.raises(BadInput, match=complaint):
            call()


def test_a_diverged_start_gives_only_the_steps_that_it_has():
    path = run(NETWORKS | {"descent.step_size": 50})
    for source in (path, results := fn.load(path)):
        last = int(results.weights[0].dropna("step").step[-1])
        with pytest.raises(BadInput, match=f"start 0 diverged; the last that it recorded is step={last}"):
            fn.model_at(source, 0)
        assert np.array_equal(fn.model_at(source, 0, 1).weights, results.weights[0, 1])
        assert np.array_equal(fn.overlaps(source).Q.isnull()[..., 0, 0], results.train_loss.isnull())


def test_overlaps_are_the_covariances_of_the_units_inputs():
    keys = COMPLEX_UNITS | {"data.scales": [0.5, 2], "data.samples": 2e5, "descent.steps": 1}
    results = fn.load(run(keys))
    found, x = fn.overlaps(results), naive.fold(fn.samples(results)[0]).conj()
    own, taught = x @ naive.fold(results.weights[1, -1]).T, x @ naive.fold(results.teacher_weights).T
    for product, left, right in [
        (found.Q[1, -1], own, own),
        (found.R[1, -1], own, taught),
        (found["T"], taught, taught),
    ]:
        expected = left.T @ right.conj() / (2 * len(x))
        assert np.abs(expected.imag).max() > 0.1
        np.testing.assert_allclose(product, expected, atol=0.03)
    assert found.R.dims == ("repeat", "step", "unit", "teacher_unit")


def test_overlaps_of_a_released_sweep():
    shutil.copytree(DATA / "format-1/sweep", "sweep")
    found = fn.overlaps("sweep")
    for coordinates, cell in fn.cells_of("sweep"):
        own = found.Q.sel(coordinates).sel(step=cell.step)[..., : cell.unit.size, : cell.unit.size]
        np.testing.assert_allclose(own, np.einsum("rsik,rsjk->rsij", cell.weights, cell.weights), atol=1e-14)
        assert own.dtype == float
