"""The rules that give each start its fate."""

import math

import numpy as np
import pytest

import fastneuron as fn
from fastneuron.spec import load_spec
from fastneuron.store import DIVERGED, FINISHED, Result
from tests.support.synthetic_curves import T, result_of

pytestmark = pytest.mark.filterwarnings("error")

COMPLEX = 3 * math.pi / 8


def run_towards(weights, phase, loss, teacher_phase=COMPLEX, time=50.0, rows=None, outcome=FINISHED):
    """One start that relaxes from a fixed point to the given end."""

    def path(start, end):
        values = np.multiply.outer(np.exp(-T / time), np.subtract(start, end)) + end
        values[len(T) if rows is None else rows :] = np.nan
        return values[None]

    result = result_of(path(0.3, loss))
    result.add("weights", ("repeat", "step", "input"), path([0.3, 0.6], weights))
    result.add("teacher_weights", ("input",), np.array([1.0, 0.0]))
    result.add("teacher_phase", (), np.array(teacher_phase))
    result.add("outcome", ("repeat",), np.array([outcome]))
    if phase is not None:
        result.add("phase", ("repeat", "step"), path(0.7, phase))
    kinds = {"teacher.kind": "complex", "student.kind": "real" if phase is None else "complex"}
    result.attrs["spec"] = load_spec(kinds).to_toml()
    return result


@pytest.mark.parametrize(
    ("fate", "law", "run"),
    [
        ("converged", "exponential", run_towards([1, 0], COMPLEX, 0)),
        ("converged", "plateau", run_towards([1.02, 0.03], COMPLEX - 0.02, 2e-4)),
        ("stalled", "plateau", run_towards([1.02, 0.03], COMPLEX - 0.02, 2e-3)),
        ("converged", "plateau", run_towards([0.97, 0], None, 6e-3)),  # the best that a real student can do
        ("dead", "undetermined", run_towards([0.1, 0.3], 0, 0.24)),
        ("collapsed", "undetermined", run_towards([0, 0], 0.4, 0.24)),
        ("stalled", "plateau", run_towards([1, 0], math.pi / 2, 6e-3)),
        ("converged", "plateau", run_towards([1, 0], math.pi / 2, 1e-5, teacher_phase=1.52)),
        ("diverged", "undetermined", run_towards([1, 0], COMPLEX, 0, rows=200, outcome=DIVERGED)),
        ("diverged", "undetermined", run_towards([1e9, 0], 1.0, 1e17)),
        ("undecided", "undetermined", run_towards([1, 0], COMPLEX, 0, time=1e6)),
        ("undecided", "undetermined", run_towards([1, 0], COMPLEX, 0, time=1e9)),
        ("undecided", "undetermined", run_towards([1, 0], COMPLEX, 0, rows=15)),
        ("undecided", "undetermined", run_towards([1, 0], COMPLEX, 0, rows=1)),
        ("undecided", "undetermined", run_towards([1, 0], COMPLEX, 0, rows=0)),
    ],
)
def test_fates(fate, law, run):
    assert list(fn.start_fates(run)) == [fate]
    rate = fn.fit_rate(run)
    assert (rate.law, rate.fates[fate], rate.starts) == (law, 1, 1)


def test_small_weights_that_fit_small_labels_have_not_collapsed():
    run = run_towards([1e-4, 0], None, 0)
    for name in ("teacher_weights", "teacher_phase"):
        del run.arrays[name]
    assert list(fn.start_fates(run)) == ["converged"]


def test_without_a_teacher_a_start_is_judged_against_the_best():
    losses = np.exp(-T / 50) + np.array([[0.01], [0.015], [0.1]])
    assert list(fn.start_fates(result_of(losses))) == ["converged", "converged", "stalled"]


def network_of(losses, **keys):
    """A network of real units on a real teacher of length 1, which it can represent."""
    result = result_of(losses)
    result.add("teacher_weights", ("input",), np.array([1.0, 0.0]))
    result.attrs["spec"] = load_spec({"student.kind": "network"} | keys).to_toml()
    return result


def test_a_network_that_can_represent_its_teacher_is_judged_against_zero():
    fall = np.exp(-T / 50)
    jitter = 1e-3 * (1.5 + np.sin(np.arange(len(T))))
    losses = [fall + 1e-3, fall + 0.02, fall + 0.05 * (T + 1) ** -0.03, fall + 1 / (T + 100), fall + jitter]
    assert list(fn.start_fates(network_of(losses))) == [
        "stalled",
        "stalled",
        "undecided",
        "converged",
        "converged",
    ]
    noisy = network_of(losses[:2], **{"data.noise": 0.1, "data.samples": 1000})
    assert list(fn.start_fates(noisy)) == ["converged", "stalled"]


def test_a_perfect_fit_has_converged_wherever_its_phase_is():
    assert list(fn.start_fates(run_towards([1, 0], 1.5, 0))) == ["converged"]


@pytest.mark.parametrize(
    "keys",
    [
        {"data.mode": "population", "student.kind": "network", "student.width": 20},
        {"data.samples": 100, "teacher.bias": -1},
        {"data.samples": 100, "data.inputs": "uniform", "data.noise": 0.5, "data.test_samples": 2e5},
    ],
)
def test_a_result_has_the_loss_of_a_silent_student(tmp_path, keys):
    weights, outputs = [[1, 0.5], [0.8, -0.2]], [1, -0.6]
    teacher = {"teacher.kind": "network", "teacher.weights": weights, "teacher.output_weights": outputs}
    run = fn.load(fn.run(teacher | keys | {"descent.steps": 1}, tmp_path / "a.h5", progress=False))
    random, shape = np.random.default_rng(0), (1_000_000, 2)
    x = random.uniform(-(3**0.5), 3**0.5, shape) if "data.inputs" in keys else random.normal(size=shape)
    labels = np.maximum(x @ np.transpose(weights) + keys.get("teacher.bias", 0), 0) @ outputs
    expected = (np.mean(labels**2) + keys.get("data.noise", 0) ** 2) / 2
    assert run.loss_of_silence.item() == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("size", [1, 0])
def test_a_silent_student_has_not_converged_because_its_last_batches_had_small_labels(size):
    """With the size 0, the same tiny weights fit the labels, as they may on a file of large inputs."""
    steps = np.unique(np.geomspace(1, 1e4, 40).round())
    labels = np.maximum(np.random.default_rng(0).normal(size=(200, len(steps))), 0)
    losses = size * labels**2 / 2 + 1e-12 * (labels > 0)
    run = Result({"spec": load_spec({"data.batch": 1, "data.inputs": "uniform"}).to_toml()})
    run.add("step", ("step",), steps)
    run.add("train_loss", ("repeat", "step"), losses)
    run.add("loss_of_silence", (), np.array(0.25))
    run.add("weights", ("repeat", "step", "input"), np.full((*losses.shape, 2), 1e-9))
    share = np.mean(fn.start_fates(run) == "converged")
    assert share < 0.02 if size else share > 0.9
