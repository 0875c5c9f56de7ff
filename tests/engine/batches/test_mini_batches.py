"""The orders in which mini-batches visit the samples."""

import math

import numpy as np
import pytest
from scipy import stats

from fastneuron.engine import Simulation
from fastneuron.spec import load_spec
from tests.support.in_memory import assert_same_bits, orders_of, samples_of, simulate


def assert_equally_likely(outcomes, possible):
    counts = np.unique(outcomes, return_counts=True)[1]
    assert stats.chisquare(np.pad(counts, (0, possible - len(counts)))).pvalue > 1e-4


@pytest.mark.parametrize("samples", [17, 64, 1000, 4097, 20_000])
def test_each_start_and_epoch_has_a_permutation_of_its_own(samples, tmp_path):
    orders = np.concatenate([orders_of(tmp_path, samples, 3, 3, seed) for seed in (0, 1)]).reshape(
        -1, samples
    )
    assert (np.sort(orders) == np.arange(samples)).all()
    correlations = np.corrcoef([*orders, np.arange(samples)]) - np.eye(len(orders) + 1)
    assert np.abs(correlations).max() < min(0.9, 4.5 / np.sqrt(samples))


@pytest.mark.parametrize(("samples", "first"), [(2, 2), (3, 3), (5, 5), (6, 4), (7, 4), (12, 2), (33, 2)])
def test_all_beginnings_of_a_tiny_order_are_equally_likely(samples, first, tmp_path):
    orders = orders_of(tmp_path, samples, 100, 100)
    assert (np.sort(orders) == np.arange(samples)).all()
    assert_equally_likely(orders[..., :first] @ samples ** np.arange(first), math.perm(samples, first))


def test_neighbours_in_an_order_are_any_distance_apart(tmp_path):
    assert_equally_likely(np.diff(orders_of(tmp_path, 1000, 10, 10)) % 1000, 999)


def test_samples_of_a_large_set_meet_in_a_batch_as_if_drawn_at_random(tmp_path):
    orders = orders_of(tmp_path, 20_000, 3, 3).reshape(-1, 20_000)
    for apart in (1, 2, 128):  # 128 apart, two positions differ in their high halves alone
        first, second = orders[:, :-apart].ravel(), orders[:, apart:].ravel()
        assert_equally_likely(first // 500 * 40 + second // 500, 1600)
        assert_equally_likely(first % 32 * 32 + second % 32, 1024)


def test_a_files_rows_give_the_same_bits_with_and_without_padding(tmp_path, monkeypatch):
    x = np.random.default_rng(0).normal(size=(1001, 4))
    np.savez(tmp_path / "own.npz", x=x, y=np.maximum(x[:, 0], 0))
    both = [
        {"data.file": str(tmp_path / "own.npz"), "data.batch": batch, "descent.steps": 60}
        for batch in (3, 37)
    ]
    padded = [simulate(keys) for keys in both]
    monkeypatch.setattr("fastneuron.engine.sampled.samples._PADDED_BYTES", 0)
    for keys, expected in zip(both, padded, strict=True):
        assert_same_bits(simulate(keys), expected)


def test_an_epoch_sees_each_sample_once_with_a_short_last_batch():
    keys = {"data.samples": 5003, "data.batch": 2300, "student.weights": [0, 0], "repeats": 2}
    losses = simulate(keys | {"descent.steps": 5, "record.every": 1})["train_loss"].reshape(-1, 3)
    np.testing.assert_allclose(losses @ [2300, 2300, 403], np.sum(samples_of(keys)[1] ** 2) / 2, rtol=1e-13)


def test_one_sample_left_over_does_not_raise_the_plateau():
    keys = {"student.kind": "real", "data": {"dim": 100, "batch": 100, "noise": 0.1}, "repeats": 2}
    keys |= {"descent.steps": 1500, "record.every": 1}
    even, odd = (
        simulate(keys | {"data.samples": n}, 1)["population_loss"][:, 500:].mean() for n in (1000, 1001)
    )
    assert odd == pytest.approx(even, rel=0.1)


def test_a_batch_of_all_the_samples_is_the_full_batch():
    keys = {"data.samples": 100, "descent.steps": 30}
    for batch in (100, 10**9):
        assert_same_bits(simulate(keys | {"data.batch": batch}), simulate(keys))


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_batches_made_again_give_the_bits_of_stored_ones(precision):
    keys = {"data": {"samples": 200_000, "batch": 700, "noise": 0.1, "precision": precision, "dim": 2}}
    keys |= {"descent.steps": 600, "repeats": 2}
    both = keys, keys | {"data.memory": "3MB"}
    assert [Simulation(load_spec({}, each), 2)._source.workspace.stored for each in both] == [True, False]
    assert_same_bits(*map(simulate, both))


def test_a_shut_sector_still_learns_from_samples_on_its_axis(tmp_path):
    x = np.column_stack([np.r_[1.0, -np.ones(15)], np.zeros(16)])
    np.savez(tmp_path / "axis.npz", x=x, y=np.maximum(x[:, 0], 0))
    keys = {"data.file": str(tmp_path / "axis.npz"), "data.batch": 1, "descent.steps": 160}
    run = simulate(keys | {"student.weights": [0.5, 0], "student.phase": 0, "descent.step_size": 0.1})
    np.testing.assert_allclose(run["weights"][:, -1, 0], 1 - 0.5 * 0.9**10, rtol=1e-14)
