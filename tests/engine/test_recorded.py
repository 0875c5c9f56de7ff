"""What a further recorded quantity may rely on: the gradient, the step size, and older results."""

import h5py
import numpy as np
import pytest

import fastneuron as fn
from fastneuron.engine import simulation, stepper
from fastneuron.kernels.descent.recording import Recorder
from fastneuron.kernels.descent.rule import step_size_at
from fastneuron.kernels.descent.starts import AT_REST, ROW_LOSS, ROW_MEAN, ROW_POINT, unit_size
from fastneuron.kernels.simd.lanes import lane_of
from fastneuron.kernels.simd.structs import method
from tests.support.in_memory import assert_same_bits, simulate

OTHERS = (0.0,) * (ROW_POINT - 2)
NETWORK = {"student.kind": "network", "student.units": "complex", "student.width": 2, "student.bias": True}
ONE_SAMPLE = NETWORK | {"data.mode": "fresh", "data.samples": 1, "data.dim": 3, "data.test_samples": 0}
ONE_SAMPLE |= {"descent.edge_window": 0}  # One sample on an edge can throw a phase to its limit.
UPDATES = {
    "by runs": NETWORK | {"data.samples": 300, "data.test_samples": 0, "student.learn_outputs": False},
    "by factors": ONE_SAMPLE | {"repeats": 1},
    "by tiles": ONE_SAMPLE | {"repeats": 19},
    "by numbers, in the span": {"data.mode": "population", "data.dim": 3, "descent.phase_speed": 0},
}


class Probe(Recorder):
    """It puts the gradient's norm and the step size in the places of the two losses."""

    @method
    def measure(self, start, lane):
        squares = 0.0
        for unit in range(self.shape.width):
            for k in range(unit_size(self.shape.dim, self.shape.parts)):
                squares += lane_of(self.update.learned_slope(start, unit, k), lane) ** 2
        step_size = lane_of(step_size_at(self.rule, start.step, start.factor), lane)
        return (np.sqrt(squares), step_size) + OTHERS  # noqa: RUF005 (Numba cannot unpack there)


@pytest.fixture
def probed(monkeypatch):
    monkeypatch.setattr(stepper, "Recorder", Probe)
    monkeypatch.setattr(simulation, "_FURTHER_PLACES", {"norm": ROW_LOSS, "size": ROW_MEAN})


@pytest.mark.parametrize("keys", UPDATES.values(), ids=UPDATES)
def test_plain_descent_moves_by_the_step_size_times_the_gradient(keys, probed):
    descent = {"steps": 20, "step_size": 0.01, "schedule": "min(t/10, 1)"}
    run = simulate(keys | {"descent": descent, "record.every": 1}, threads=1)
    parts = [run[name] for name in ("weights", "bias", "phase", "output_weights") if name in run]
    points = np.concatenate([part.reshape(*part.shape[:2], -1) for part in parts], axis=2)
    moves = np.linalg.norm(np.diff(points, axis=1), axis=2)
    assert moves.any()
    np.testing.assert_allclose(moves, (run["size"] * run["norm"])[:, :-1], rtol=1e-7, atol=1e-15)


def test_a_start_at_rest_keeps_its_gradient_and_step_size_when_it_is_resumed(probed):
    """Weight decay holds it where the loss has a slope."""
    keys = {"student.kind": "real", "data.samples": 30_000, "repeats": 2, "record.every": 1000}
    keys |= {"descent.weight_decay": 0.5, "descent.schedule": "min(t/10, 1)"}
    earlier, whole = (simulate(keys | {"descent.steps": steps}) for steps in (2000, 5000))
    assert (earlier.state["status"] == AT_REST).all()
    assert_same_bits(simulate(keys | {"descent.steps": 5000}, earlier=earlier), whole)
    np.testing.assert_allclose(whole["norm"][:, -1], 0.5 * np.linalg.norm(whole["weights"][:, -1], axis=1))
    assert (whole["size"][:, -1] == 0.1).all()


def test_an_older_result_gains_what_follows_from_its_points_and_nan_for_the_rest(tmp_path):
    keys = {"data.samples": 300, "record.every": 5, "descent.steps": 20}
    whole = fn.load(fn.run(keys, tmp_path / "whole.h5"))
    with h5py.File(fn.run(keys | {"descent.steps": 10}, tmp_path / "older.h5"), "r+") as file:
        del file["train_loss"], file["population_loss"]
    extended = fn.load(fn.run(keys, tmp_path / "older.h5"))
    assert extended.population_loss.equals(whole.population_loss)
    assert extended.train_loss.equals(whole.train_loss.where(whole.step > 10))
