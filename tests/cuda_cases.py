"""What must hold on the GPU. `test_cuda_runs.py` runs this file, on a GPU or in the simulator."""

import itertools
import sys
import threading

import numpy as np
import pytest
from fastneuron.engine.contracts import POINT
from fastneuron.engine.samples import Samples
from fastneuron.kernels.rule import DIVERGED, STATUS

import fastneuron
from fastneuron.engine import Simulation, cuda_check, cuda_descent, cuda_plan, cuda_samples
from fastneuron.engine.draws import Purpose, teacher_point
from fastneuron.errors import BadInput, FastneuronError
from fastneuron.kernels.cuda import device, layout
from fastneuron.kernels.cuda.compiling import SIMULATED
from fastneuron.spec import load_spec

BASE = {
    "repeats": 2,
    "teacher": {"kind": "complex"},
    "data": {"samples": 53, "test_samples": 0},
    "descent": {"steps": 2},
    "record": {"every": 1},
}
BIASED = {"teacher.bias": True, "student.bias": True, "data.noise": 0.1}
STARTUP_CHECK = cuda_check.StartupCheck.run


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    """The start-up check would double each run, and simulated threads wait out Python's switch interval."""
    monkeypatch.setattr(cuda_check.StartupCheck, "run", lambda *_: None)
    sys.setswitchinterval(1e-5)


class AllocatedOnce(dict):
    """A thread that finds no array holds the others back until it has stored one."""

    def __init__(self):
        self.turn = threading.Lock()

    def get(self, key):
        self.turn.acquire()
        if key in self:
            self.turn.release()
        return super().get(key)

    def __setitem__(self, key, array):
        super().__setitem__(key, array)
        self.turn.release()


@pytest.fixture(autouse=True)
def one_shared_array(monkeypatch):
    """The simulator looks for a shared array and makes it without a lock, so threads may get one each."""
    if not SIMULATED:
        return
    from numba.cuda.simulator.kernelapi import FakeCUDAShared

    def guarded(shared, size, original=FakeCUDAShared.__init__):
        original(shared, size)
        shared._allocations = AllocatedOnce()

    monkeypatch.setattr(FakeCUDAShared, "__init__", guarded)


@pytest.fixture
def checked(quick, monkeypatch):
    monkeypatch.setattr(cuda_check.StartupCheck, "run", STARTUP_CHECK)


@pytest.fixture
def tiny_blocks(monkeypatch):
    """So that a few dozen samples take several parts, lanes, chunks and slabs, each ending raggedly."""
    monkeypatch.setattr(layout, "THREADS", 4)
    monkeypatch.setattr(layout, "MOST_HELD", 2)
    monkeypatch.setattr(cuda_plan, "SLAB_VALUES", 300)
    monkeypatch.setattr(cuda_plan, "MOST_CHUNKS", 3)
    monkeypatch.setattr(cuda_plan, "LEAST_CHUNK_LOADS", 1)
    monkeypatch.setattr(cuda_plan, "LEAST_CHUNK_SAMPLES", 1)
    monkeypatch.setattr(cuda_samples, "COPIED_VALUES", 100)


def spec_with(changes):
    return load_spec(BASE, changes)


def run(spec, on="cuda", stops=()):
    """The recorded variables (repeat, row, ...) and the state. It is resumed after each of `stops`."""
    simulation = Simulation(spec, 1, on)
    state = np.zeros((spec.repeats, simulation.state_width))
    shape = (spec.repeats, spec.recording.rows)
    values = {name: np.full((*shape, *sizes.values()), np.nan) for name, sizes in simulation.columns.items()}
    for stop in (*stops, lambda: False):
        for rows in simulation.advance(state, stop):
            for name, recorded in rows.values.items():
                values[name][rows.repeat, rows.row] = recorded
    return values, state


def assert_agrees_with_cpu(spec):
    (found, state), (expected, cpu_state) = run(spec), run(spec, "cpu")
    assert found.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-10, atol=1e-10, err_msg=name)
    np.testing.assert_array_equal(state[:, :2], cpu_state[:, :2])  # step and status
    return found


def assert_same_bits(found, expected):
    for name in found:
        np.testing.assert_array_equal(found[name], expected[name][: len(found[name])], err_msg=name)


def plan_of(spec, gpu):
    return cuda_plan.Plan.of(spec, Samples.of(spec, teacher_point(spec), Purpose.TRAINING, None), gpu)


def with_free_memory(monkeypatch, size):
    gpu = device.current_device()._replace(free_bytes=cuda_plan.RESERVE_BYTES + size)
    monkeypatch.setattr(device, "current_device", lambda: gpu)


def file_spec(path, samples, dim, changes=()):
    numbers = np.random.default_rng(0).normal(size=(samples, 2 * dim + 1))
    np.savez(path, x=numbers[:, :-1], y=numbers[:, -1])
    return load_spec({"repeats": 1, "data": {"file": str(path)}, "descent": {"steps": 2}}, changes)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        BIASED | {"data.dim": 3, "descent.decay": 0.15},
        BIASED | {"data.dim": 2, "student.kind": "real", "teacher.kind": "real"},
        BIASED | {"data.dim": 3, "data.mode": "fresh", "data.samples": 21, "data.precision": "float32"},
        {
            "data.dim": 2,
            "data.precision": "float32",
            "descent.edge_window": 0.3,
            "descent.phase_map": "power",
        },
        {"data.dim": 11, "data.samples": 7, "repeats": 1},
        {"data.samples": 1},
        {"data.mode": "fresh", "data.samples": 5, "descent.steps": 7, "record.every": 3},
    ],
    ids=["plain", "bias", "real", "fresh float32", "float32", "wide", "one sample", "fresh in one block"],
)
def test_a_run_agrees_with_the_cpu(tiny_blocks, changes):
    assert_agrees_with_cpu(spec_with(changes))


def test_tiny_blocks_cut_a_pass_in_every_way(tiny_blocks):
    plan = plan_of(spec_with({"data.dim": 3}), device.current_device())
    assert min(plan.layout.parts, plan.layout.lanes, plan.layout.depth, plan.chunks, plan.slabs) > 1
    assert plan.layout.parts * plan.layout.held > 3
    assert plan.tile_count * plan.layout.lanes > 53
    assert plan.stored_tiles > plan.tile_count


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_a_files_samples_agree_with_the_cpu(tiny_blocks, checked, tmp_path, precision):
    assert_agrees_with_cpu(file_spec(tmp_path / "a.npz", 23, 3, {"data.precision": precision}))


def test_starts_that_diverge_or_rest_leave_the_others_alone(tiny_blocks):
    starts = {"student.weights": [[1e101, 0], [0, 0], [0.8, 0.5]], "student.phase": 0.9, "repeats": 3}
    found = assert_agrees_with_cpu(spec_with(starts))
    assert np.isnan(found["weights"][0]).all()
    assert (found["weights"][1] == 0).all()
    assert (np.diff(found["weights"][2], axis=0) != 0).all()


def test_the_teacher_is_an_exact_fixed_point(tiny_blocks):
    weights = [0.3, -0.7, 0.1, 0.5, 0.2, -0.4]
    same = {"teacher.weights": weights, "student.weights": weights, "teacher.phase": 1, "student.phase": 1}
    found, _ = run(spec_with(same | {"data.dim": 3, "repeats": 1}))
    assert (found["train_loss"] == 0).all()
    assert (found["weights"] == weights).all()


@pytest.mark.parametrize(
    "changes", [{"data.dim": 3, "data.samples": 45}, {"data.mode": "fresh", "data.samples": 9}]
)
def test_other_starts_stops_and_memory_change_no_bit(tiny_blocks, monkeypatch, changes):
    expected, _ = run(spec_with(changes))
    alone = spec_with(changes | {"repeats": 1})

    def at_look(look):
        looks = itertools.count()
        return lambda: next(looks) >= look

    assert_same_bits(run(alone, stops=[at_look(look) for look in (0, 1, 2, 3, 4, 3)])[0], expected)
    with_free_memory(monkeypatch, 8)
    monkeypatch.setattr(cuda_descent, "SLICE_SECONDS", 0.0)
    assert not plan_of(alone, device.current_device()).stored
    assert_same_bits(run(alone)[0], expected)


def test_a_stop_in_a_pass_drops_that_pass(tiny_blocks):
    simulation = Simulation(spec_with({"data.dim": 3, "data.mode": "fresh"}), 1, "cuda")
    state, looks = np.zeros((2, simulation.state_width)), itertools.count()
    (rows,) = simulation.advance(state, lambda: next(looks) > 0)
    assert len(rows.row) == 0
    assert (simulation.steps_done(state) == 0).all()


def test_screenings_memo_is_forgotten(tiny_blocks):
    simulation = Simulation(spec_with({"descent.steps": 1, "repeats": 1}), 1, "cuda")
    state = np.zeros((1, simulation.state_width))
    memo = state[:, POINT + 5 :]
    memo[:] = 1
    list(simulation.advance(state))
    assert memo.size and not memo.any()


def test_a_file_is_extended_on_either_device(tiny_blocks, checked, tmp_path):
    for steps, on in ((1, "cpu"), (3, "cuda")):
        fastneuron.run(spec_with({"descent.steps": steps}), tmp_path / "a.h5", device=on, progress=False)
    assert fastneuron.load(tmp_path / "a.h5").attrs["device"] == device.current_device().name
    spec = spec_with({"descent.steps": 5})
    found, expected = (fastneuron.load(fastneuron.run(spec, tmp_path / name)) for name in ("a.h5", "b.h5"))
    for name in ("weights", "phase", "train_loss", "population_loss"):
        np.testing.assert_allclose(found[name], expected[name], rtol=0, atol=1e-10)


@pytest.mark.parametrize("wrong", [{"step_size": 0.100001}, {"edge_window": 0.0}, {"learns_bias": False}])
def test_a_gpu_that_disagrees_stops_the_run(tiny_blocks, checked, monkeypatch, wrong):
    true_rule = cuda_check.rule_of
    monkeypatch.setattr(cuda_check, "rule_of", lambda spec: true_rule(spec)._replace(**wrong))
    with pytest.raises(FastneuronError, match="does not agree with the CPU"):
        run(spec_with(BIASED))


@pytest.mark.parametrize(
    "changes",
    [{"student.kind": "real"}, {"data.mode": "fresh", "descent.decay": 1e-9}],
)
def test_the_start_up_check_passes_a_sound_gpu(tiny_blocks, checked, changes):
    assert_agrees_with_cpu(spec_with(changes | {"data.samples": 5, "descent.steps": 1, "student.bias": True}))


def test_a_file_that_overflows_diverges_and_is_no_mismatch(tiny_blocks, checked, tmp_path):
    np.savez(tmp_path / "a.npz", x=np.ones((3, 2)), y=np.full(3, 1e200))
    _, state = run(load_spec({"repeats": 1, "data": {"file": str(tmp_path / "a.npz")}}))
    assert state[0, STATUS] == DIVERGED


def test_a_failure_of_the_gpu_is_one_line(monkeypatch):
    def fail(*_):
        raise device.CUDAError("CUDA_ERROR_OUT_OF_MEMORY:\nno room")

    monkeypatch.setattr(device, "empty", fail)
    with pytest.raises(FastneuronError, match=r"the GPU failed \(CUDA_ERROR_OUT_OF_MEMORY: no room\)"):
        run(spec_with({}))


def test_what_cannot_fit_is_refused(monkeypatch, tmp_path):
    with_free_memory(monkeypatch, 1000)
    with pytest.raises(BadInput, match=r"needs 400\.0 MB of GPU memory for the samples of data\.file"):
        Simulation(file_spec(tmp_path / "a.npz", 1000, 1), 1, "cuda")
    with_free_memory(monkeypatch, -1)
    with pytest.raises(BadInput, match="GPU memory for its sums"):
        Simulation(spec_with({}), 1, "cuda")


@pytest.mark.parametrize("dim", [1, 5, 32, 37, 1281, 100_000])
@pytest.mark.parametrize("samples", [1, 7000, 10**8 + 1, 10**12])
def test_the_cuts_cover_the_samples_within_the_launch_limits(dim, samples):
    plan = plan_of(spec_with({"data.dim": dim, "data.samples": samples}), device.Device("large", 1e11, 10**5))
    assert plan.layout.parts * plan.layout.held >= dim
    assert plan.slabs * plan.slab_tiles >= plan.stored_tiles >= samples / plan.layout.lanes
    assert plan.chunk_tiles % plan.layout.depth == 0
    assert plan.chunks < 2**16
    assert plan.slab_tiles * plan.layout.tile_values < 2 * cuda_plan.SLAB_VALUES


@pytest.mark.skipif(SIMULATED, reason="full blocks take too long in the simulator")
@pytest.mark.parametrize(
    ("dim", "samples", "changes"),
    [
        (1, 300_001, {}),
        (1, 7000, {"repeats": 40, "data.precision": "float32"}),
        (5, 100_003, {}),
        (5, 32, {"data.mode": "fresh"}),
        (32, 20_011, {}),
        (37, 10_007, {"data.mode": "fresh"}),
        (1500, 301, {"descent.steps": 3}),
    ],
)
def test_full_blocks_agree_with_the_cpu(checked, dim, samples, changes):
    sizes = {"data.dim": dim, "data.samples": samples, "descent.steps": 20}
    assert_agrees_with_cpu(spec_with(BIASED | sizes | changes))
