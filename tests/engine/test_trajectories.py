"""Whole trajectories against the naive reference, for every student, mode and optimizer."""

import itertools
import random

import numpy as np
import pytest

import fastneuron as fn
from bench.audit.specs import middle_value
from fastneuron.engine import Simulation
from fastneuron.engine.draws import Purpose
from fastneuron.kernels.descent.optimizers import OPTIMIZERS
from fastneuron.spec import load_spec
from tests.references import naive
from tests.support.in_memory import orders_of, samples_of, simulate

MODELS = {
    "real": {"kind": "real"},
    "complex": {"kind": "complex"},
    "real network": {"kind": "network"},
    "complex network": {"kind": "network", "units": "complex"},
}
MODES = ["fixed", "fresh", "mini-batch", "file", "population"]
OWN_VALUES = {"momentum": [0, 0.5], "betas": [[0, 0.9], [0.8, 0.99]], "epsilon": [1e-5, 0.1]}
SCHEDULES = ["min(max(t - 4, 0)/7, 1)", "(1 + cos(pi*t/10))/2", "0.5**floor(t/7)"]
STEPS = 30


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


def exact_gradient(units, teacher, scales):
    def network(of):
        return fn.Network(scales * of["weights"], of["output_weights"], of["phase"])

    found = fn.population_gradient(network(units), network(teacher))
    return found.loss, vars(found) | {"weights": scales * found.weights}


def expected_rows(keys, first_rows, folder):
    """For each start, the rows that should follow from its first."""
    spec = load_spec({}, keys)
    data, scales = spec.data, np.tile(spec.data.scales or [1] * spec.data.dim, 2)
    if data.file:
        own = {name: array.astype(data.precision).astype(float) for name, array in np.load(data.file).items()}
        fixed, test = (own["x"], own["y"]), (own["x_test"], own["y_test"])
    else:
        arrays = {name: array for name, (_, array) in Simulation(spec).constants.items()}
        teacher = naive.as_units(arrays, "teacher_")
    if data.mode != "population" and not data.file:
        fixed, test = samples_of(keys), samples_of(keys, purpose=Purpose.TESTING)
        x, y = samples_of(keys | {"data.noise": 0})
        np.testing.assert_allclose(y, naive.network_output(teacher, x), rtol=1e-6, atol=1e-14)
    if spec.mini_batch:
        cuts = range(data.batch, data.samples, data.batch)
        orders = orders_of(folder, data.samples, 1 + STEPS // (1 + len(cuts)), spec.repeats, spec.seed)
        batches = [[batch for epoch in start for batch in np.split(epoch, cuts)] for start in orders]

    def gradient_at(start, units, t):
        if data.mode == "population":
            return exact_gradient(units, teacher, scales)
        x, y = samples_of(keys, t - 1) if data.mode == "fresh" else fixed
        taken = batches[start][t - 1] if spec.mini_batch else slice(None)
        loss, slopes = naive.network_gradient(units, x[taken], y[taken], naive.windows(spec, units, t))
        share = len(y[taken]) / (spec.mini_batch or len(y))
        return loss, {name: share * slope for name, slope in slopes.items()}

    def row(units, loss):
        if data.mode == "population":
            return units | {"population_loss": loss, "mean_population_loss": loss}
        losses = {
            "train_loss": loss,
            "test_loss": np.mean((naive.network_output(units, test[0]) - test[1]) ** 2) / 2,
        }
        if spec.has_closed_form:
            losses["population_loss"] = exact_gradient(units, teacher, scales)[0]
        return units | losses

    return [
        [row(*step) for step in naive.descend(spec, first, lambda *at, s=start: gradient_at(s, *at))]
        for start, first in enumerate(first_rows)
    ]


def assert_follows_the_reference(keys, folder):
    run = simulate(keys)

    def row_at(*place):
        row = {name: values[place] for name, values in run.items()}
        return row | naive.as_units(row)

    firsts = [naive.as_units(row_at(start, 0)) for start in range(keys["repeats"])]
    for start, rows in enumerate(expected_rows(keys, firsts, folder)):
        found = [row_at(start, step) for step in range(STEPS + 1)]
        for name in rows[0]:
            values, expected = ([row[name] for row in each] for each in (found, rows))
            np.testing.assert_allclose(values, expected, rtol=1e-10, atol=1e-10, err_msg=f"{name} of {keys}")


@pytest.mark.parametrize(("student", "mode", "optimizer"), list(itertools.product(MODELS, MODES, OPTIMIZERS)))
def test_every_student_mode_and_optimizer(student, mode, optimizer, tmp_path):
    assert_follows_the_reference(random_keys(student, mode, optimizer, 0, tmp_path), tmp_path)
