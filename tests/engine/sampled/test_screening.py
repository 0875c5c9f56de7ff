"""Screened runs against full passes, over whole trajectories."""

import os
import subprocess
import sys

import numpy as np
import pytest

from fastneuron.engine import Simulation
from fastneuron.kernels.screening.records import plan_fields
from fastneuron.kernels.simd.structs import Records
from fastneuron.spec import load_spec
from tests.support.in_memory import simulate
from tests.support.paths import ROOT


def assert_screening_changes_nothing(keys):
    screened, full = simulate(keys), simulate(keys | {"descent.screening": False})
    for name, values in full.items():
        np.testing.assert_allclose(screened[name], values, rtol=0, atol=1e-10, err_msg=name)
    return screened


def plans_of(result, keys):
    spec, state = load_spec({}, keys), result.state
    fields = plan_fields(spec.student.width or 1, spec.data.dim)
    layout = Records(0, {name: ("f8", shape) for name, shape in fields.items()}).array.dtype
    return np.ascontiguousarray(state[state.dtype.names[-1]]).view(layout)[:, 0]


@pytest.mark.parametrize("seed", range(40))
def test_random_runs(seed):
    rng = np.random.default_rng(seed)
    keys = {
        "seed": seed,
        "repeats": 3,
        "teacher.kind": "real" if seed % 3 == 0 else "complex",
        "teacher.bias": bool(rng.random() < 0.3),
        "student.kind": "real" if seed % 8 == 7 else "complex",
        "student.bias": bool(rng.random() < 0.4),
        "data.dim": int(rng.choice([1, 1, 2, 3, 5, 12])),
        "data.samples": int(rng.integers(3000, 40_000)),
        "data.test_samples": 16,
        "data.noise": float(rng.choice([0, 0, 0.05, 0.5])),
        "data.precision": "float32" if seed % 10 == 5 else "float64",
        "descent.steps": 1200,
        "descent.step_size": float(rng.choice([0.003, 0.03, 0.1, 0.5, 1.5])),
        "descent.decay": float(rng.uniform(1, 30)) if rng.random() < 0.4 else None,
        "record.every": 1,
    }
    if keys["teacher.kind"] == "complex":
        keys["teacher.phase"] = float(rng.choice([0.05, 1.55, *rng.uniform(0.2, 1.4, 2)]))
    if keys["student.kind"] == "complex":
        keys["student.phase"] = [1e-2, np.pi / 2 - 1e-2, rng.uniform(0.2, 1.4)]  # windows that must grow
        keys["descent.edge_window"] = ["auto", "auto", 0.3, 0.0][seed % 4]
        keys["descent.phase_map"] = "power" if seed % 9 == 4 else "identity"
    assert_screening_changes_nothing(keys)


def assert_lists_serve_and_change_nothing(keys):
    assert plans_of(assert_screening_changes_nothing(keys), keys)["credit"].max() > 100 * keys["data.samples"]


NETWORKS = {
    "learned outputs": {},
    "held outputs": {"student.output_weights": 1, "student.learn_outputs": False},
    "bias": {"student.bias": True, "teacher.bias": True, "data.noise": 0.1},
    "a unit of no weight": {"student.weights": [0.5, 0.1, 0, 0, 0.2, -0.3], "student.output_weights": 1},
    "a silent unit": {"student.output_weights": [1, 0, -0.5], "student.learn_outputs": False},
    "network teacher": {"teacher": {"kind": "network", "units": "complex"}, "data.dim": 2},
    "uniform": {"data": {"inputs": "uniform", "scales": [1, 0.3], "dim": 2, "precision": "float32"}},
}
LONG = {"data.samples": 20_000, "data.test_samples": 0, "descent.steps": 1000, "record.every": 100}


@pytest.mark.parametrize("units", ["real", "complex"])
@pytest.mark.parametrize("choice", NETWORKS.values(), ids=NETWORKS)
def test_networks(choice, units):
    student = {"kind": "network", "units": units, "width": 3}
    assert_lists_serve_and_change_nothing(LONG | {"student": student, "repeats": 2} | choice)


@pytest.mark.parametrize(
    ("units", "width", "tables"), [("real", 2, 0), ("real", 7, 1), ("real", 14, 10), ("complex", 5, 1)]
)
def test_forms_that_are_summed_by_gate_pattern(units, width, tables):
    keys = LONG | {"student": {"kind": "network", "units": units, "width": width, "bias": True}, "repeats": 1}
    keys |= {"data.dim": 2, "descent.steps": 300, "descent.step_size": 0.01}
    keys |= {"descent.edge_window": 0.01} if units == "complex" else {}  # so that a plain list has room
    assert len(Simulation(load_spec({}, keys), 1)._source.workspace.pattern_sizes.tables().firsts) == tables
    assert_lists_serve_and_change_nothing(keys)


def test_the_first_list_is_banded_where_the_windows_would_not_fit():
    keys = LONG | {"student": {"kind": "network", "units": "complex", "width": 5}, "repeats": 1}
    keys |= {"descent.edge_window": 0.2, "descent.step_size": 0.01}
    (plan,) = plans_of(assert_screening_changes_nothing(keys), keys)
    assert plan["depth"] > 0
    assert plan["banded"][1]


def test_a_network_with_a_dead_and_a_real_unit():
    student = {"kind": "network", "units": "complex", "width": 3, "phase": [0, "pi/2", 0.8]}
    assert_lists_serve_and_change_nothing(LONG | {"student": student, "repeats": 2})


@pytest.mark.parametrize("student", [{}, {"kind": "network", "units": "complex", "width": 2}], ids=str)
@pytest.mark.parametrize("optimizer", ["momentum", "nesterov", "adam"])
def test_optimizers(optimizer, student):
    descent = {"optimizer": optimizer, "step_size": 0.01, "decay": 1, "weight_decay": 1e-3}
    assert_lists_serve_and_change_nothing(LONG | {"student": student, "descent": descent, "repeats": 3})


def test_a_hundred_thousand_steps():
    keys = {"teacher.weights": [1, 0], "student.weights": [0.8, 0.3], "student.phase": 0.9}
    keys |= {"data.samples": 5000, "descent.steps": 100_000, "descent.step_size": 0.02}
    result = assert_screening_changes_nothing(keys)
    assert result["phase"][0, -1] > result["phase"][0, -2]  # still on its way
    assert plans_of(result, keys)["credit"] > 5000 * 100_000 / 4


@pytest.mark.slow
def test_no_index_is_out_of_bounds():
    check = (
        "from tests.engine.sampled import test_screening as tests\n"
        "keys = {'student.bias': True, 'data.inputs': 'uniform', 'data.dim': 2, 'repeats': 3}\n"
        "tests.assert_lists_serve_and_change_nothing(tests.LONG | keys | {'data.samples': 20_011})"
    )
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    subprocess.run([sys.executable, "-c", check], cwd=ROOT, env=checked, check=True)


@pytest.mark.parametrize("step_size", [2.5, 3.5, 3.8])  # 4 in the limit of many samples
def test_steps_up_to_the_largest_stable_one(step_size):
    keys = {"student.kind": "real", "data.samples": 50_000, "descent.step_size": step_size, "repeats": 3}
    result = assert_screening_changes_nothing(keys | {"descent.steps": 1000, "record.every": 1})
    assert (result["train_loss"][:, -1] < 1e-20).any()


@pytest.mark.parametrize(("teacher", "dim", "bias"), [("real", 1, False), ("complex", 4, True)])
def test_nested_and_banded_lists_are_used_and_save_most_of_the_work(teacher, dim, bias):
    keys = {"teacher.kind": teacher, "teacher.weights": [1] + [0] * (2 * dim - 1), "student.bias": bias}
    keys |= {"student.weights": [0.8] + [0.2] * (2 * dim - 1), "student.phase": 0.9, "data.dim": dim}
    keys |= {"data.samples": 100_000, "descent.steps": 5000, "data.noise": 0.01 * bias}
    (plan,) = plans_of(assert_screening_changes_nothing(keys), keys)
    assert plan["depth"] >= 3
    assert plan["banded"].any()
    assert plan["credit"] > 100_000 * 5000 / 2


def test_tiny_training_losses_keep_their_relative_accuracy():
    keys = {"student.kind": "real", "data.samples": 20_000, "descent.steps": 450, "record.every": 1}
    screened, full = simulate(keys), simulate(keys | {"descent.screening": False})
    measurable = full["train_loss"] > 1e-20
    assert full["train_loss"][measurable].min() < 1e-18
    np.testing.assert_allclose(screened["train_loss"][measurable], full["train_loss"][measurable], rtol=1e-4)


@pytest.mark.parametrize("kind", ["sorted", "clustered", "heavy tails", "whole numbers", "tiny"])
def test_samples_that_are_not_gaussian(kind, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60_000, 2))
    x = {
        "sorted": x[np.argsort(np.arctan2(x[:, 1], x[:, 0]))],
        "clustered": np.where(rng.random((len(x), 1)) < 0.5, x, [np.cos(1), np.sin(1)] + 0.01 * x),
        "heavy tails": rng.standard_t(3, x.shape) / 2,
        "whole numbers": np.rint(x),
        "tiny": 1e-2 * x,
    }[kind]
    np.savez(tmp_path / "x.npz", x=x, y=x[:, 0] * (np.abs(np.arctan2(x[:, 1], x[:, 0])) <= 1))
    keys = {"data.file": str(tmp_path / "x.npz"), "student.weights": [0.8, 0.3], "student.phase": 0.7}
    assert_screening_changes_nothing(keys | {"descent.steps": 1500, "record.every": 1})
