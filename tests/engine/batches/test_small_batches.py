"""Steps on a few samples, whose lanes lie along a start's weights or across the starts."""

import numpy as np
import pytest

from fastneuron.engine import Simulation
from fastneuron.kernels.batches.queues import FIRST_STEP, WINDOW
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.spec import load_spec
from tests.support.in_memory import assert_same_bits, simulate, simulate_with_stops
from tests.support.trajectories import STEPS, assert_follows_the_reference

NETWORK = {"student.kind": "network", "student.width": 7}
COMPLEX = {"student.kind": "network", "student.units": "complex", "student.width": 3, "student.bias": True}
FRESH = {"data.mode": "fresh"}

SMALL_MODELS = {
    "one fresh sample": NETWORK | FRESH | {"data.samples": 1, "data.dim": 13},
    "one long sample": COMPLEX | FRESH | {"data.samples": 1, "data.dim": 35},
    "a short last batch": NETWORK | {"data.samples": 23, "data.batch": 5, "data.dim": 3},
    "batches made again": NETWORK | {"data.samples": 10**9, "data.batch": 2, "data.dim": 4},
    "edges and a schedule": COMPLEX
    | FRESH
    | {"data.samples": 3, "data.dim": 6, "descent.schedule": "9/(t + 9)"},
    "a full batch": COMPLEX | {"data.samples": 7, "data.dim": 2},
}


def layout_of(keys, threads):
    return Simulation(load_spec({}, keys), threads)._source.layout


@pytest.mark.parametrize(
    ("keys", "chunks"),
    [
        (NETWORK | FRESH | {"data.samples": 1, "data.dim": 301}, 1),
        (COMPLEX | FRESH | {"data.samples": 35, "data.dim": 270}, 1),
        (NETWORK | {"data.samples": 150, "data.dim": 70, "student.bias": True}, 2),
        (NETWORK | {"data.samples": 610, "data.batch": 300, "data.dim": 100, "repeats": 1}, 4),
        (COMPLEX | {"data.samples": 200, "data.batch": 70, "data.dim": 263, "repeats": 1}, 2),
    ],
)
def test_long_samples_follow_the_reference(keys, chunks, tmp_path):
    keys = {"repeats": 3, "descent.steps": STEPS, "record.every": 1, "data.test_samples": 5} | keys
    assert layout_of(keys, 2).chunks == chunks
    assert_follows_the_reference(keys, tmp_path)


@pytest.mark.parametrize("keys", SMALL_MODELS.values(), ids=SMALL_MODELS)
def test_a_start_has_the_same_bits_alone_and_in_a_lane(keys):
    keys = keys | {"descent.steps": 300, "repeats": 19, "data.test_samples": 5}
    assert [layout_of(keys, threads).is_across for threads in (1, 7)] == [True, False]
    assert_same_bits(simulate(keys, threads=1), simulate(keys, threads=7))


@pytest.mark.parametrize("threads", [1, 7])
@pytest.mark.parametrize("keys", SMALL_MODELS.values(), ids=SMALL_MODELS)
def test_starts_at_different_steps_advance_together(keys, threads):
    """Earlier starts go on beside new ones, and one at rest leaps from row to row."""
    weights = np.random.default_rng(0).normal(size=(19, keys["student.width"] * 2 * keys["data.dim"])) / 4
    weights[1] = 0
    keys = keys | {"student.weights": weights.tolist(), "descent.steps": 300, "data.test_samples": 5}
    keys |= {"descent.step_size": 0.01}
    few = keys | {"student.weights": weights[:4].tolist(), "descent.steps": 100}
    assert_same_bits(simulate(keys, threads, earlier=simulate(few)), simulate(keys))


@pytest.mark.parametrize(
    "keys",
    [
        NETWORK | FRESH | {"data.samples": 3, "data.dim": 300, "repeats": 5},
        NETWORK | {"data.samples": 610, "data.batch": 300, "data.dim": 100, "repeats": 1},
    ],
)
def test_threads_and_stops_change_no_bit(keys, monkeypatch):
    keys = keys | {"descent.steps": 1500}
    alone = simulate(keys, threads=1)
    assert_same_bits(alone, simulate(keys, threads=3))
    assert_same_bits(alone, simulate_with_stops(keys, monkeypatch, buffer_values=20_000))


def test_batches_made_again_give_the_bits_of_stored_ones():
    keys = NETWORK | {"data.samples": 20_000, "data.batch": 9, "data.dim": 20, "descent.steps": 600}
    both = keys, keys | {"data.memory": "8MB"}
    assert [layout_of(each, 2).stored for each in both] == [True, False]
    assert_same_bits(*map(simulate, both))


def test_short_memory_costs_threads_and_bundles_but_no_bit():
    keys = NETWORK | FRESH | {"data.samples": 40, "data.dim": 1000, "descent.steps": 5, "repeats": 9}
    short = keys | {"data.memory": {8: "20MB", 16: "24MB"}[LANES]}  # Wider tiles take more room.
    assert [(layout_of(each, 4).threads, layout_of(each, 4).bundle) for each in (keys, short)] == [
        (4, 3),
        (2, 1),
    ]
    assert_same_bits(simulate(keys, threads=4), simulate(short, threads=4))


@pytest.mark.parametrize(("samples", "repeats"), [(1, 1), (3, 1), (3, 19)])
def test_starts_at_rest_make_no_window(samples, repeats):
    keys = NETWORK | FRESH | {"data.samples": samples, "student.weights": [0] * 14, "repeats": repeats}
    simulation = Simulation(load_spec({}, keys | {"descent.steps": 1e9, "record.every": 1e8}), 1)
    assert (
        sum(rows.length.sum() for rows in simulation.advance(np.zeros(repeats, simulation.state_type)))
        == 11 * repeats
    )
    assert simulation._source._queues[0].contents[WINDOW, FIRST_STEP] == 0


@pytest.mark.parametrize("repeats", [1, 19])
def test_a_point_is_ended_at_the_first_step_at_which_it_is_too_large(repeats):
    """Weight decay alone multiplies the weights by −10 a step. A shut sector keeps the loss finite."""
    keys = FRESH | {"data.samples": 1, "student.weights": [3, 0], "student.phase": 0, "repeats": repeats}
    run = simulate(
        keys | {"descent.weight_decay": 11, "descent.step_size": 1, "descent.steps": 500}, threads=1
    )
    assert run.diverged.all()
    assert (run.state["step"] == 100).all()
