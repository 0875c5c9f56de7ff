"""Values as Python and NumPy make them mean what their user meant."""

import math
import shutil
from pathlib import Path

import numpy as np
import pytest

import fastneuron as fn
from fastneuron.spec import load_spec
from fastneuron.sweep.grid import run_or_sweep
from tests.support.paths import DATA
from tests.support.without_workers import cells_run_here  # noqa: F401

TINY = {"repeats": 1, "data.samples": 50, "descent.steps": 3}
X = np.random.default_rng(0).normal(size=(200, 4))
Y = np.abs(X[:, 0])


def folded(parts):
    real, imaginary = np.split(np.asarray(parts), 2, axis=-1)
    return real + 1j * imaginary


@pytest.mark.parametrize("dim", [1, 2])
@pytest.mark.parametrize("phase", [None, 0.9])
def test_complex_weights_get_a_complex_gradient(dim, phase):
    rows, teacher = np.random.default_rng(1).normal(size=(3, 2 * dim)), fn.Neuron(np.ones(dim) * 1j)
    for model, weights in (
        (lambda w: fn.Neuron(w, phase), rows[0]),
        (lambda w: fn.Network(w, 1, phase), rows),
    ):
        real, given = model(weights), model(folded(weights))
        np.testing.assert_array_equal(given.weights, folded(weights))
        for gradient in (
            lambda student: fn.sampled_gradient(student, X[:, : 2 * dim], Y),
            lambda student: fn.population_gradient(student, teacher),
        ):
            np.testing.assert_array_equal(
                gradient(given).weights, folded(gradient(real).weights), strict=True
            )


@pytest.mark.parametrize(("bias", "phase"), [(0.3, None), (0.3, 0.9), (0.3 - 0.2j, 0.9)])
def test_a_bias_given_as_a_number_gets_a_number(bias, phase):
    pair, weights = (bias.real, bias.imag), [0.5, 0.1, -0.3, 0.8]
    expected = fn.sampled_gradient(fn.Neuron(weights, phase, pair), X, Y).bias @ (1, 1j)
    neuron, network = fn.Neuron(weights, phase, bias), fn.Network([weights], 1, phase, bias)
    found = fn.sampled_gradient(neuron, X, Y).bias
    assert found == expected != 0 and type(found) is (complex if phase else float) and neuron.bias == bias
    assert fn.sampled_gradient(network, X, Y).bias.tolist() == [pytest.approx(expected)]
    assert fn.sampled_gradient(fn.Network([weights], 1, phase, [pair]), X, Y).bias.shape == (1, 2)


def test_computed_counts_and_limits_are_taken_as_meant():
    sweep = run_or_sweep({"sweep.data.samples": np.geomspace(32, 2**39, 35)}, (), Path())
    assert sweep.dimensions["data.samples"] == [2**power for power in range(5, 40)]
    assert load_spec({"student.phase": np.nextafter(math.pi / 2, 2)}).student.phase == (math.pi / 2,)
    assert load_spec({"teacher.norm": np.nextafter(1e-12, 0)}).teacher.norm == 1e-12
    for count in (np.geomspace(10, 100, 3)[1], 999_999_999_999.5, 1e-20):
        with pytest.raises(fn.BadInput, match=r"whole number.*round it"):
            load_spec({"data.samples": count})


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("student.bias=True", True),
        ("student.bias=FALSE", False),
        ("descent.screening=False", False),
        ("descent.decay=None", None),
        ("student.bias=1+2j", (1, 2)),
        ("student.weights=[(1, 0), (.5, 2.)]", [[1, 0], [0.5, 2]]),
        ("student={'kind': 'real', 'bias': True}", {"kind": "real", "bias": True}),
        ("sweep.teacher.bias=[True,FALSE,0.5]", [True, False, 0.5]),
        ("sweep.student.kind=('real','complex')", ["real", "complex"]),
    ],
)
def test_set_takes_what_python_prints(typed, meant):
    assert run_or_sweep({}, [typed], Path()) == run_or_sweep({typed.partition("=")[0]: meant}, (), Path())


def test_a_decimal_comma_is_no_list_and_python_s_words_in_a_file_are_explained(tmp_path):
    with pytest.raises(fn.BadInput, match=r"student\.phase is wrong.*as 0\.5"):
        load_spec({}, ["student.phase=0,1"])
    (tmp_path / "a.toml").write_text("student.bias = True")
    with pytest.raises(fn.BadInput, match="small letters"):
        load_spec(tmp_path / "a.toml")


def test_a_computed_number_and_a_typed_one_are_one_run():
    path = fn.run(TINY | {"data.noise": 0.1 + 0.2})
    assert fn.run(TINY | {"data.noise": 0.3, "descent.steps": 6}) == path
    unbroken = fn.run(TINY | {"data.noise": 0.1 + 0.2, "descent.steps": 6}, "unbroken.h5")
    assert fn.load(path).identical(fn.load(unbroken))
    with pytest.raises(fn.BadInput, match="different run"):
        fn.run(TINY | {"data.noise": 0.300000000001}, path)


@pytest.mark.parametrize("key", ["data.noise", "descent.step_size", "student.phase"])
def test_a_computed_number_and_a_typed_one_are_one_cell(key, tmp_path):
    computed = np.arange(1, 4) * 0.1
    files = set(fn.run(TINY | {f"sweep.{key}": computed}, tmp_path).glob("cells/*"))
    for listed in ([0.1], [0.3], computed, [0.3, 0.2]):
        results = fn.load(fn.run(TINY | {f"sweep.{key}": listed}, tmp_path))
        assert set(tmp_path.glob("cells/*")) == files and (results.sel({key: listed}).state == "done").all()
    with pytest.raises(fn.BadInput, match=r"lists 0\.3 twice"):
        fn.run(TINY | {f"sweep.{key}": [*computed, 0.3]}, tmp_path)


def test_a_released_sweep_keeps_its_cell_of_a_computed_number(tmp_path):
    (released,) = (DATA / "format-2").glob("sweep-*")
    folder = shutil.copytree(released, tmp_path / "sweep")
    keys = {"teacher.kind": "complex", "descent.optimizer": "momentum", "data.samples": 200}
    keys |= {"repeats": 2, "descent.steps": 20, "record.per_decade": 3}
    for noise in (0.1, 0.3):
        assert fn.submit(keys | {"sweep.data.noise": [noise]}, folder, dry_run=True).cells == 0
        fn.run(keys | {"sweep.data.noise": [noise]}, folder)
    assert len(list(folder.glob("cells/*"))) == 2


def test_a_folder_that_holds_both_numbers_keeps_both_cells(tmp_path):
    def run(noise, folder):
        return fn.run(TINY | {"sweep.data.noise": [noise]}, tmp_path / folder)

    both = shutil.copytree(run(0.3, "typed") / "cells", run(0.1 + 0.2, "both") / "cells", dirs_exist_ok=True)
    for noise in (0.3, 0.1 + 0.2):
        assert f"noise = {noise}\n" in fn.load(run(noise, "both"))["spec"].item()
    assert len(list(both.iterdir())) == 2


def test_a_case_keeps_its_cell_when_an_editor_respells_its_accents(tmp_path):
    for name in ("caf\u00e9", "cafe\u0301"):
        fn.run(TINY | {"sweep.cases": [{"name": name}]}, tmp_path)
    assert len(list(tmp_path.glob("cells/*"))) == 1 and fn.status(tmp_path).state == "done"
