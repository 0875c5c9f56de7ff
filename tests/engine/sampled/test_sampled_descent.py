"""Whole descents on samples: reference values, equal bits, short memory, and starts that rest or diverge."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fastneuron import BadInput
from fastneuron.engine import Simulation, simulation
from fastneuron.engine.sampled.long_passes import ThreadPasses
from fastneuron.engine.sampled.remote import RemoteSource
from fastneuron.spec import load_spec
from tests.support.in_memory import assert_same_bits, samples_of, simulate, simulate_with_stops
from tests.support.paths import DATA

CASES = json.loads((DATA / "sampled.json").read_text())


@pytest.mark.parametrize("case", CASES)
def test_twenty_steps_reach_the_reference_values(case, tmp_path):
    np.savez(tmp_path / "samples.npz", x=case["x"], y=case["y"])
    keys = {f"descent.{key}": case[key] for key in ("edge_window", "step_size", "decay")}
    keys |= {f"student.{key}": case[key] for key in ("weights", "phase", "bias") if case[key]}
    result = simulate(keys | {"data.file": str(tmp_path / "samples.npz"), "descent.steps": 20})
    for name, expected in case["after_20_steps"].items():
        if expected is not None:
            np.testing.assert_allclose(result[name][0, -1], expected, rtol=0, atol=1e-13)


WORK = {
    "screened": {"data.samples": 200_000, "descent.steps": 1500, "repeats": 3},
    "one start": {"data.samples": 100_000, "data.dim": 3, "teacher.kind": "complex", "repeats": 1},
    "full passes": {"data.samples": 50_000, "descent.screening": False, "descent.steps": 200},
    "shared passes": {"data.samples": 800_000, "descent.steps": 300, "repeats": 3, "data.noise": 0.1},
    "short of memory": {"data.samples": 1_000_000, "descent.steps": 300, "repeats": 2, "data.memory": "20MB"},
    "large batches": {"data.mode": "fresh", "data.samples": 40_000, "descent.steps": 100, "repeats": 3},
    "small batches": {"data.mode": "fresh", "data.samples": 5, "descent.steps": 3000, "student.bias": True},
    "momentum": {
        "data.samples": 50_000,
        "descent": {"optimizer": "momentum", "step_size": 0.01, "steps": 900},
    },
    "mini-batches": {"data": {"samples": 1000, "batch": 7}, "descent": {"optimizer": "adam", "steps": 3000}},
    "long mini-batches": {"data": {"samples": 10**6, "batch": 30_000}, "descent.steps": 70, "repeats": 3},
    "complex units": {
        "student": {"kind": "network", "units": "complex", "width": 3},
        "descent": {"optimizer": "adam", "step_size": 0.01, "decay": 1, "steps": 600},
        "data.samples": 20_000,
        "repeats": 2,
    },
}


@pytest.mark.parametrize("keys", WORK.values(), ids=WORK)
def test_threads_change_no_bit(keys):
    alone = simulate(keys, threads=1)
    for threads in (2, 5):
        assert_same_bits(alone, simulate(keys, threads))


@pytest.mark.parametrize("keys", WORK.values(), ids=WORK)
def test_restarting_at_any_moment_changes_no_bit(keys, monkeypatch):
    assert_same_bits(simulate(keys), simulate_with_stops(keys, monkeypatch, buffer_values=200))


@pytest.mark.parametrize(
    "choice",
    [
        {},
        {"data.batch": 50, "descent.optimizer": "momentum"},
        {"student": {"kind": "network", "units": "complex", "width": 2}, "data.samples": 3000},
    ],
    ids=str,
)
def test_a_start_depends_on_no_other_start_nor_on_what_is_recorded(choice):
    keys = {"data.samples": 30_000, "descent.steps": 1000, "teacher.kind": "complex"} | choice
    few = simulate(keys | {"repeats": 2, "record.every": 500})
    many = simulate(keys | {"repeats": 9, "record.every": 1, "descent.steps": 1200})
    assert_same_bits(few, {name: values[:2, ::500] for name, values in many.items()})


def test_samples_made_again_give_the_bits_of_stored_ones():
    keys = {"data.samples": 500_000, "descent.steps": 400, "repeats": 2}
    tight = keys | {"data.memory": "26MB"}
    assert not Simulation(load_spec({}, tight), 2)._source.workspace.stored
    assert_same_bits(simulate(keys), simulate(tight))


def test_lists_shrink_to_the_memory_given():
    keys = {"data.samples": 1_000_000, "descent.steps": 400, "repeats": 1, "seed": 1}
    tight = keys | {"data.memory": "4MB"}
    assert Simulation(load_spec({}, tight), 2)._source.workspace.list_tiles[0] > 0
    assert Simulation(load_spec({}, tight), 2)._source.workspace.start_bytes < 2e6
    np.testing.assert_allclose(simulate(tight)["weights"], simulate(keys)["weights"], rtol=0, atol=1e-12)


def test_long_lists_keep_only_their_samples_numbers_when_memory_is_short():
    keys = {"data.samples": 2_000_003, "descent.steps": 200, "repeats": 1, "seed": 1, "data.noise": 0.1}
    tight = keys | {"data.memory": "12MB"}
    run = Simulation(load_spec({}, tight | {"descent.steps": 40}), 2)
    list(run.advance(np.zeros(1, run.state_type)))
    (work,) = run._source._work.array
    assert work["tier"] >= 1 and work["made"][1] and work["samples"][1] > 100_000
    np.testing.assert_allclose(simulate(tight)["weights"], simulate(keys)["weights"], rtol=0, atol=1e-12)


def test_screening_does_not_cost_the_samples_their_place_in_memory():
    spec = load_spec({"data": {"samples": 1e6, "memory": "70MB"}})
    workspace = Simulation(spec, 2)._source.workspace
    assert workspace.stored and workspace.list_tiles[0] > 0
    assert workspace.samples.nbytes + workspace.starts * workspace.start_bytes <= 35e6


def test_memory_and_screening_may_change_between_restarts(monkeypatch):
    keys = {"data.samples": 300_000, "descent.steps": 2000, "repeats": 2, "teacher.kind": "complex"}
    expected = simulate(keys)["weights"]
    monkeypatch.setattr(simulation, "_BUFFER_VALUES", 100)
    changes = itertools.cycle([{}, {"data.memory": "2MB"}, {}, {"descent.screening": False}])
    run = None
    while not (run and run.finished):
        run = simulate(keys | next(changes), earlier=run, yields=1)
    np.testing.assert_allclose(run["weights"], expected, rtol=0, atol=1e-12)


def test_threads_that_cannot_all_start_end_with_the_error(monkeypatch):
    submit, calls = ThreadPoolExecutor.submit, itertools.count()

    def fail_the_second(pool, *job):
        if next(calls):
            raise RuntimeError("can't start new thread")
        return submit(pool, *job)

    monkeypatch.setattr(ThreadPoolExecutor, "submit", fail_the_second)
    with pytest.raises(RuntimeError, match="new thread"):
        simulate({"data.samples": 50_000})


def test_passes_made_outside_the_loop_are_each_made_once(monkeypatch):
    keys = {"data.samples": 5000, "descent.steps": 20, "descent.screening": False, "repeats": 3}
    expected, made = simulate(keys), []

    class Counted(ThreadPasses):
        def make(self, waiting, pool):
            made.extend(waiting)
            return super().make(waiting, pool)

    monkeypatch.setattr(simulation, "SampledSource", lambda *given: RemoteSource(*given, Counted()))
    np.testing.assert_array_equal(simulate(keys)["weights"], expected["weights"])
    assert len(made) == 3 * 21


def test_a_run_that_cannot_fit_is_refused_with_its_size():
    with pytest.raises(BadInput, match=r"needs 24\.0 TB of memory for its test samples"):
        Simulation(load_spec({"data": {"test_samples": 1e12}}))


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2", True, 10**6])
def test_a_bad_thread_count_is_refused(threads):
    with pytest.raises(BadInput, match="threads"):
        Simulation(load_spec({}), threads)


def test_a_diverging_start_does_not_stop_the_others():
    keys = {"student.weights": [[1e120, 0], [0.8, 0.5]], "student.phase": 0.9, "teacher.weights": [1, 0]}
    result = simulate(keys | {"repeats": 2, "data.samples": 3000, "descent.steps": 500})
    assert list(result.diverged) == [True, False]
    assert result["train_loss"][1, -1] < 1e-3


def test_rows_after_a_divergence_stay_empty():
    result = simulate({"student.kind": "real", "descent.step_size": 10, "data.samples": 3000, "repeats": 1})
    finite = np.isfinite(result["train_loss"][0])
    assert result.diverged.all()
    assert finite[0] and not finite[-1] and (np.diff(finite.astype(int)) <= 0).all()


@pytest.mark.parametrize("mode", ["fixed", "fresh"])
def test_a_dead_start_costs_nothing_further(mode):
    keys = {"student.weights": [-1, 0], "student.phase": 0.1, "teacher.weights": [1, 0], "data.mode": mode}
    result = simulate(keys | {"data.samples": 20_000, "descent.steps": 10**12})
    assert result["phase"][0, -1] == 0
    assert result["population_loss"][0, -1] == pytest.approx(0.25)


def test_a_dead_start_records_the_loss_on_each_rows_own_batch():
    keys = {"student": {"weights": [-1, 0], "phase": 0}, "data": {"mode": "fresh", "samples": 50}}
    losses = simulate(keys | {"descent.steps": 3000, "record.every": 1000})["train_loss"][0]
    expected = [np.mean(samples_of(keys, step)[1] ** 2) / 2 for step in (0, 1000, 2000, 3000)]
    np.testing.assert_allclose(losses, expected, rtol=1e-13)


def last_phases(samples, teacher_phase, edge_window="auto"):
    """The last 100 phases on each of four seeds, less the teacher's."""
    keys = {"teacher.kind": "complex", "teacher.phase": teacher_phase, "teacher.weights": [1, 0]}
    keys |= {"student.weights": [0.8, 0.2], "student.phase": 0.85, "data.samples": samples}
    keys |= {"descent.steps": 3000, "descent.edge_window": edge_window, "record.every": 1}
    return np.array([simulate(keys | {"seed": seed})["phase"][0, -100:] for seed in range(4)]) - teacher_phase


@pytest.mark.parametrize("teacher_phase", [0.5, 1.18])
@pytest.mark.parametrize("samples", [1000, 1_000_000])
def test_the_phase_neither_sticks_on_few_samples_nor_oscillates_on_many(samples, teacher_phase):
    # One sample moves the phase by at most 1.5·|z|²/n, and the largest |z|² is about 2·ln n.
    assert np.abs(last_phases(samples, teacher_phase)).max() < 3 * np.log(samples) / samples


def test_a_narrow_window_does_both():
    assert np.abs(last_phases(1000, 1.18, edge_window=0.002)).max() > 0.1
    assert np.ptp(last_phases(1_000_000, 0.5, edge_window=0.012), axis=1).min() > 0.01
