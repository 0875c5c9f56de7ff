"""The optimizers against PyTorch's numbers, and the automatic window under each."""

import json
import subprocess
import sys
from dataclasses import dataclass, make_dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest

import fastneuron as fn
from fastneuron.kernels.descent.optimizers import OPTIMIZERS, Optimizer, OwnKey, declared_keys
from fastneuron.kernels.simd.primitives import where
from fastneuron.spec import load_spec
from fastneuron.sweep.default_output import default_output
from tests.support.in_memory import simulate
from tests.support.paths import DATA

TORCH = json.loads((DATA / "torch_paths.json").read_text())


@pytest.mark.parametrize("case", TORCH["cases"], ids=lambda case: case["descent"]["optimizer"])
def test_trajectories_match_torch(case, tmp_path):
    np.savez(tmp_path / "own.npz", x=TORCH["x"], y=TORCH["y"])
    keys = {"student": case["student"], "descent": case["descent"], "data.file": str(tmp_path / "own.npz")}
    run = simulate(keys | {"record.every": case["descent"]["steps"] // 2})
    for row, expected in enumerate(case["rows"], 1):
        for name, values in expected.items():
            np.testing.assert_allclose(run[name][0, row].ravel(), values, rtol=0, atol=1e-9, err_msg=name)


@dataclass(frozen=True)
class Undeclared(Optimizer):
    """It waits, and then is not linear in the slope."""

    def direction(self, t, value, slope, decay, first, second):
        return where(t > 10.0, slope / (abs(slope) + 0.1), 0.0), first, second


def test_an_optimizer_that_claims_nothing_is_right(monkeypatch):
    monkeypatch.setitem(OPTIMIZERS, "gd", Undeclared)
    teacher, weights = fn.Neuron([0.7, 0.1, -0.2, 0.6, 0, 0.3]), np.array([0.6, -0.3, 0.2, 0.5, 0.1, 0.1])
    keys = {"student.kind": "real", "student.weights": weights, "teacher.weights": teacher.weights}
    keys |= {"data.dim": 3, "data.mode": "population", "descent.steps": 50}
    assert load_spec(keys).descent.step_size == 0.01
    found = simulate(keys)["weights"][0, -1]
    for _ in range(40):
        slope = fn.population_gradient(fn.Neuron(weights), teacher).weights
        weights = weights - 0.01 * slope / (abs(slope) + 0.1)
    np.testing.assert_allclose(found, weights, rtol=0, atol=1e-12)


def test_a_reduced_run_leaves_room_for_a_second_moment(monkeypatch):
    """Without that room, a step would wait for ever to draw a vector of no coordinates."""
    keys = {"data": {"mode": "fresh", "reduced": True, "dim": 6}, "student": {"kind": "network", "width": 3}}
    assert load_spec(keys).weights_dim == 2
    monkeypatch.setattr(OPTIMIZERS["gd"], "moments", 2)
    assert load_spec(keys).weights_dim == 6


ADAM = {"descent": {"optimizer": "adam", "weight_decay": 0.1, "betas": [0.5, 0.6], "epsilon": 1e-3}}
WITH_ANOTHER_OPTIMIZER = f"""
import dataclasses, sys, typing
from fastneuron.kernels.descent import optimizers

fields = [("epsilon", float), ("memory", typing.Annotated[float, optimizers.OwnKey(0.99, below=1)])]
added = dataclasses.make_dataclass("Added", fields, bases=(optimizers.Optimizer,), frozen=True)
optimizers.OPTIMIZERS = {{"added": added}} | optimizers.OPTIMIZERS

import fastneuron.analysis.fates
from fastneuron.spec import load_spec

spec = load_spec({{"descent.optimizer": "added", "descent.memory": "1/2"}})
assert spec.descent.optimizer_used == added(1e-8, 0.5)
assert "numba" not in sys.modules
print(load_spec({ADAM}).to_toml(), end="")
"""


def test_a_class_alone_adds_its_keys_to_the_spec_without_numba_and_changes_no_stored_spec():
    stored = subprocess.check_output([sys.executable, "-c", WITH_ANOTHER_OPTIMIZER], text=True)
    assert stored == load_spec(ADAM).to_toml()


def test_an_optimizer_s_keys_keep_the_order_that_names_a_result():
    assert default_output(load_spec(ADAM)) == Path("run-f7f188b1.h5")


@pytest.mark.parametrize(
    ("field", "words"),
    [
        (("unheard_of", float), "no optimizer declares"),
        (("epsilon", Annotated[float, OwnKey(1.0)]), "differently"),
    ],
)
def test_a_key_must_have_one_declaration(field, words, monkeypatch):
    monkeypatch.setitem(
        OPTIMIZERS, "added", make_dataclass("Added", [field], bases=(Optimizer,), frozen=True)
    )
    with pytest.raises(TypeError, match=words):
        declared_keys()


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("descent.optimizer=momentum descent.momentum=1", "must be a number from 0 to below 1"),
        ("descent.optimizer=adam descent.betas=[0.9,-0.1]", "must be a number from 0 to below 1"),
        ("descent.optimizer=adam descent.betas=0.9", "2 numbers from 0 to below 1, such as [0.9, 0.999]"),
        ("descent.optimizer=adam descent.epsilon=0", "must be a number of at least 1e-100"),
        ("descent.optimizer=adam descent.momentum=0.5", 'does not apply to descent.optimizer = "adam"'),
    ],
)
def test_a_key_is_held_to_its_declaration(overrides, words):
    with pytest.raises(fn.BadInput) as refusal:
        load_spec({}, overrides.split())
    assert words in str(refusal.value)


def test_adamw_holds_the_weights_within_the_inverse_of_its_decay(tmp_path):
    keys = {"data.mode": "population", "student.kind": "real", "teacher.weights": [3, 0.2]}
    keys |= {"descent.optimizer": "adamw", "descent.weight_decay": 0.5, "descent.decay": 20}
    keys |= {"descent.betas": [0.9, 0.9]}  # A long memory of larger slopes would slow the approach.
    results = fn.load(fn.run(keys, tmp_path / "a.h5", progress=False))
    np.testing.assert_allclose(results.weights[:, -1, 0], 2, rtol=1e-3)
    assert set(fn.start_fates(results)) == {"converged"}
    assert load_spec(keys | {"descent.weight_decay": 1e4}).descent.step_size == 1e-4


def phase_errors(samples, dim, teacher_phase, descent, **more):
    """Over the last fifth of a run from near the teacher."""
    keys = {"teacher": {"kind": "complex", "phase": teacher_phase, "weights": np.eye(2 * dim)[0]}}
    keys["student"] = {"weights": [0.8] + [0.2 / np.sqrt(2 * dim - 1)] * (2 * dim - 1), "phase": 0.85}
    keys |= {"data.dim": dim, "data.samples": samples, "descent": {"steps": 2000, "step_size": 0.1} | descent}
    return simulate(keys | {"repeats": 1, "record.every": 7} | more)["phase"][0, -60:] - teacher_phase


DESCENTS = [
    {"optimizer": "momentum"},
    {"optimizer": "nesterov"},
    {"optimizer": "adam", "step_size": 0.003},
    {"phase_speed": 0.3},
    {"phase_speed": 10},
]


@pytest.mark.parametrize("descent", DESCENTS, ids=str)
@pytest.mark.parametrize(("samples", "dim"), [(1000, 1), (1000, 5), (200_000, 1)])
def test_the_phase_neither_sticks_nor_oscillates(samples, dim, descent):
    for teacher_phase in (0.5, 1.18):
        # The bound for plain descent: what one sample can move the phase.
        assert (
            np.abs(phase_errors(samples, dim, teacher_phase, descent)).max() < 3 * np.log(samples) / samples
        )


@pytest.mark.parametrize("descent", [{}, {"optimizer": "momentum", "step_size": 0.01}], ids=str)
def test_mini_batches_widen_the_window_and_so_shake_the_phase_less(descent):
    automatic, of_the_whole_set = (
        phase_errors(100_000, 1, 0.5, descent | window, **{"data.batch": 512})
        for window in ({}, {"edge_window": 12 / np.sqrt(100_000)})
    )
    assert abs(automatic.mean()) < 0.002 and automatic.std() < of_the_whole_set.std() / 3


def test_a_large_output_weight_widens_the_window():
    student = {"kind": "network", "units": "complex", "width": 1, "output_weights": 3, "learn_outputs": False}
    student |= {"weights": [0.8 / 3, 0.2 / 3], "phase": 0.85}
    for teacher_phase in (0.5, 1.18):
        assert np.abs(phase_errors(100_000, 1, teacher_phase, {}, student=student)).max() < 1e-3


@pytest.mark.parametrize("dim", [1, 5])
def test_adams_default_step_does_not_throw_the_phase(dim):
    assert np.abs(phase_errors(1000, dim, 1.18, {"optimizer": "adam", "step_size": None})).max() < 0.02
