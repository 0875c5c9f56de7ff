"""Whole trajectories against the naive reference, for every student, mode and optimizer."""

import itertools
import random

import numpy as np
import pytest

from bench.audit.specs import middle_value
from fastneuron.kernels.descent.optimizers import OPTIMIZERS
from tests.support.trajectories import STEPS, assert_follows_the_reference

MODELS = {
    "real": {"kind": "real"},
    "complex": {"kind": "complex"},
    "real network": {"kind": "network"},
    "complex network": {"kind": "network", "units": "complex"},
}
MODES = ["fixed", "fresh", "mini-batch", "file", "population"]
OWN_VALUES = {"momentum": [0, 0.5], "betas": [[0, 0.9], [0.8, 0.99]], "epsilon": [1e-5, 0.1]}
SCHEDULES = ["min(max(t - 4, 0)/7, 1)", "(1 + cos(pi*t/10))/2", "0.5**floor(t/7)"]


def random_keys(student, mode, optimizer, seed, folder):
    draw = random.Random(f"{student} {mode} {optimizer} {seed}")
    rng, pick = np.random.default_rng(draw.getrandbits(32)), draw.choice

    def sometimes(key, *options):
        if draw.random() < 0.4:
            keys[key] = pick(options)

    dim, samples = pick([1, 2, 5, 13]), pick([3, 33, 300, 2100])
    keys = {"seed": draw.getrandbits(20), "repeats": 2, "descent.steps": STEPS, "record.every": 1}
    keys |= {f"student.{key}": value for key, value in MODELS[student].items()}
    keys |= {"descent.optimizer": optimizer, "descent.step_size": 0.1 if optimizer == "gd" else 0.03}
    for key in OPTIMIZERS[optimizer].own_keys():
        sometimes(f"descent.{key}", *OWN_VALUES.get(key, [middle_value(key)]))
    sometimes("descent.weight_decay", 0.05)
    sometimes("descent.decay", 0.1)
    if "descent.decay" in keys:
        sometimes("descent.decay_power", 0.5, 1.2)
    if "complex" in student:
        sometimes("descent.phase_speed", 0, 0.3, 4)
        sometimes("descent.phase_map", "power")
    if "network" in student:
        width = keys["student.width"] = pick([1, 2, 3, 19 if samples < 1000 else 2])
        sometimes("student.output_weights", 1 / width, (rng.uniform(-3, 3, width) / width).tolist())
        sometimes("student.learn_outputs", False)
    if mode == "file":
        x, y = rng.normal(size=(samples + 9, 2 * dim)), rng.normal(size=samples + 9)
        np.savez(folder / "own.npz", x=x[9:], y=y[9:], x_test=x[:9], y_test=y[:9])
        keys["data.file"] = str(folder / "own.npz")
        sometimes("data.batch", 1, 20)
    else:
        teacher = pick(list(MODELS))
        keys |= {f"teacher.{key}": value for key, value in MODELS[teacher].items()} | {"data.dim": dim}
        if "network" in teacher:
            sometimes("teacher.output_weights", [1, -0.5])
        if teacher == "complex network":
            sometimes("teacher.phase", [0.6, 1.3])
        sometimes("teacher.norm", 0.5, 2)
        sometimes("data.scales", rng.uniform(0.3, 1.5, dim).tolist())
    if mode in ("fresh", "population"):
        keys["data.mode"] = mode
    if mode == "mini-batch":
        keys["data.batch"] = pick([1, samples // 2, samples // 3 + 1, samples - 1])
    if mode not in ("file", "population"):
        keys |= {"data.samples": samples, "data.test_samples": 70}
        sometimes("data.inputs", "uniform")
        sometimes("data.noise", 0.1)
        sometimes("teacher.bias", True)
    if mode != "population":
        sometimes("student.bias", True, 0.25)
        sometimes("data.precision", "float32")
        if "complex" in student:
            sometimes("descent.edge_window", 0, 0.1)
    sometimes("descent.schedule", *SCHEDULES)
    return keys


@pytest.mark.parametrize(("student", "mode", "optimizer"), list(itertools.product(MODELS, MODES, OPTIMIZERS)))
def test_every_student_mode_and_optimizer(student, mode, optimizer, tmp_path):
    assert_follows_the_reference(random_keys(student, mode, optimizer, 0, tmp_path), tmp_path)
