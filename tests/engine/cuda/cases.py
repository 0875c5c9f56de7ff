"""What must hold on the GPU. `test_runs.py` runs this file, on a GPU or in the simulator."""

import itertools
import queue
import threading
from functools import partial

import numpy as np
import pytest

import fastneuron
from fastneuron.engine import Simulation
from fastneuron.engine.cuda import check, passes, source, storage, workspace
from fastneuron.engine.ranks import Ranks
from fastneuron.engine.sampled.workspace import Workspace
from fastneuron.exceptions import BadInput, FastneuronError
from fastneuron.kernels.cuda import anchor, device, making, seating, sums
from fastneuron.kernels.cuda.internals import SIMULATED
from fastneuron.spec import load_spec
from tests.support.in_memory import assert_same_bits, simulate

BASE = {"repeats": 2, "teacher.kind": "complex", "data.samples": 53, "data.test_samples": 0}
BASE |= {"descent.steps": 1, "record.every": 1}
BIASED = {"teacher.bias": True, "student.bias": True, "data.noise": 0.1}
SCREENED = {"data.samples": 2300}
pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered in scalar")  # words wrap
simulated_only = pytest.mark.skipif(not SIMULATED, reason="a compiled kernel keeps the functions that it has")


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    """Skips the start-up check, which would double each run, and the simulator's scheduler, which spins."""
    monkeypatch.setattr(source, "agrees_with_cpu", lambda *_: True)
    if SIMULATED:
        monkeypatch.setattr("numba.cuda.simulator.kernel.BlockManager.run", run_in_turns)


def run_in_turns(block, grid_point, *arguments):
    """Each thread runs alone up to its next barrier. So a missing barrier shows, and alike on every run."""
    from numba.cuda.simulator.kernel import BlockThread

    turns, ended = [queue.SimpleQueue() for _ in range(block._block_dim[0])], queue.SimpleQueue()

    def work(mine, following):
        threading.current_thread().syncthreads = lambda: (following.put(None), mine.get())
        mine.get()
        try:
            ended.put(block._f(*arguments))
        except Exception as error:
            ended.put(error)
        following.put(None)

    for k, turn in enumerate(turns):
        BlockThread(
            partial(work, turn, turns[(k + 1) % len(turns)]), block, grid_point, (k, 0, 0), False
        ).start()
    turns[0].put(None)
    for _ in turns:
        if error := ended.get(timeout=120):
            raise error


@pytest.fixture
def checked(quick, monkeypatch):
    """Turns the start-up check on again."""
    monkeypatch.setattr(source, "agrees_with_cpu", check.agrees_with_cpu)


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Cuts a few dozen samples into several parts, lanes, pieces, chunks and launches, all ragged."""
    monkeypatch.setattr(seating, "THREADS", 4)
    monkeypatch.setattr(seating, "MOST_HELD", 2)
    monkeypatch.setattr(seating, "_MOST_DEPTH", 2)
    monkeypatch.setattr(Workspace, "chunks", 2)
    monkeypatch.setattr(workspace, "LEAST_PIECE_LOADS", 1)
    monkeypatch.setattr(workspace, "LEAST_PIECE_SAMPLES", 9)
    monkeypatch.setattr(workspace, "USUAL_PIECES", 6)
    monkeypatch.setattr(workspace, "MADE_VALUES", 200)
    monkeypatch.setattr(storage, "COPIED_VALUES", 1)


def on_gpu(keys, **options):
    return simulate(BASE | keys, device="cuda", **options)


def assert_agrees_with_cpu(keys, earlier=None):
    found, expected = on_gpu(keys, earlier=earlier), simulate(BASE | keys)
    assert found.finished and found.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-10, atol=1e-10, err_msg=name)
    np.testing.assert_array_equal(found.state["status"], expected.state["status"])
    return found


def workspace_of(keys):
    return Simulation(load_spec({}, BASE | keys), 1, "cuda")._source.workspace


def with_free_memory(monkeypatch, size):
    gpu = device.current_device()._replace(free_bytes=workspace.RESERVE_BYTES + size)
    monkeypatch.setattr(device, "current_device", lambda: gpu)


@pytest.fixture
def from_file(tmp_path, monkeypatch):
    """A function that writes a file of so many samples, and gives the keys of a run on it."""
    monkeypatch.delitem(BASE, "teacher.kind")

    def keys(samples, dim):
        x = np.random.default_rng(0).normal(size=(samples, 2 * dim))
        np.savez(tmp_path / "a.npz", x=x, y=np.maximum(x[:, 0], 0))
        return {"data.file": str(tmp_path / "a.npz"), "data.samples": samples}

    return keys


RUNS = {
    "plain": {},
    "bias and Adam": BIASED | {"data.dim": 3, "descent.optimizer": "adam", "descent.weight_decay": 0.1},
    "real": BIASED | {"data.dim": 2, "student.kind": "real", "teacher.kind": "real"},
    "fresh float32": {"data.dim": 3, "data.mode": "fresh", "data.samples": 21, "data.precision": "float32"},
    "mini-batches": {"data.samples": 37, "data.batch": 20, "descent.steps": 2, "descent.edge_window": 0.3},
    "network teacher": BIASED | {"teacher.kind": "network", "teacher.width": 3, "repeats": 1},
    "uniform and scaled": {"data.dim": 2, "data.inputs": "uniform", "data.scales": [2, 0.5], "repeats": 1},
    "wide": {"data.dim": 11, "data.samples": 7, "repeats": 1},
    "schedule": {"descent.schedule": "min(max(t - 1, 0)/7, 1)", "descent.steps": 2, "repeats": 1},
    "one sample": {"data.samples": 1},
    "formulas": BIASED
    | {"teacher.activation": "cardioid", "student.activation": "modrelu", "student.learn_parameter": True},
}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_agrees_with_the_cpu(tiny_blocks, name):
    assert_agrees_with_cpu(RUNS[name])


def test_tiny_blocks_cut_a_pass_in_every_way(tiny_blocks):
    cut = workspace_of({"data.dim": 3, "data.mode": "fresh"})
    assert min(cut.seating.parts, cut.seating.lanes, cut.seating.depth, cut.chunks, cut.pieces) > 1
    assert cut.seating.parts * cut.seating.held > 3
    assert cut.made_pieces < cut.held_pieces and cut.made_pieces % cut.pieces


@pytest.mark.parametrize("keys", [{"data.precision": "float32"}, {"data.batch": 40}], ids=str)
def test_a_files_samples_agree_with_the_cpu(tiny_blocks, from_file, keys):
    assert_agrees_with_cpu(from_file(75, 3) | keys)


def test_starts_that_diverge_or_rest_leave_the_others_alone(tiny_blocks):
    starts = {"student.weights": [[1e101, 0], [0, 0], [0.8, 0.5]], "student.phase": 0.9, "repeats": 3}
    found = assert_agrees_with_cpu(starts)
    assert np.isnan(found["weights"][0]).all()
    assert (found["weights"][1] == 0).all()
    assert (np.diff(found["weights"][2], axis=0) != 0).all()


@pytest.mark.parametrize("keys", [{"data.dim": 3}, {"data.samples": 37, "data.batch": 20}], ids=str)
def test_other_starts_stops_and_memory_change_no_bit(tiny_blocks, monkeypatch, keys):
    expected, alone = on_gpu(keys), keys | {"repeats": 1}
    monkeypatch.setattr(workspace, "MADE_VALUES", 1)
    with_free_memory(monkeypatch, workspace_of(alone).device_bytes - workspace_of(alone).stored)
    assert not workspace_of(alone).stored
    looks = itertools.count()
    stopped = on_gpu(alone, stop=lambda: next(looks) > 1)
    assert not stopped.state["step"].any()  # in the middle of a pass
    assert_same_bits(on_gpu(alone, earlier=stopped), {name: rows[:1] for name, rows in expected.items()})


@pytest.mark.parametrize("is_file", [False, True])
def test_each_rank_gives_its_own_chunks_the_same_bits(tiny_blocks, monkeypatch, request, is_file):
    keys = (request.getfixturevalue("from_file")(53, 1) if is_file else {}) | BASE | {"repeats": 1}
    monkeypatch.setattr("fastneuron.engine.simulation.divides_samples", lambda *_: True)

    def first_sums(ranks):
        simulation = Simulation(load_spec({}, keys), 1, "cuda", ranks)
        sums = lambda: simulation._source._work.array["sums"]  # noqa: E731
        list(simulation.advance(np.zeros(1, simulation.state_type), lambda: sums().any()))
        return sums()[0]

    whole, shares = first_sums(Ranks()), [first_sums(Ranks(number, 3)) for number in (1, 2)]
    assert whole[:, 0, 0].all()
    np.testing.assert_array_equal(shares, [whole * [[[1]], [[0]]], whole * [[[0]], [[1]]]])


@pytest.fixture
def long_lists(tiny_blocks, monkeypatch):
    """Makes any list of over 150 samples long, and collects the GPU's passes, each as (tier, anchoring)."""
    asked, make = [], passes.GpuPasses.make
    monkeypatch.setattr(workspace.GpuWorkspace, "longest_packed", 150)

    def noting(self, waiting, pool):
        asked.extend(self._work[["tier", "anchoring"]][waiting].tolist())
        return make(self, waiting, pool)

    monkeypatch.setattr(passes.GpuPasses, "make", noting)
    return asked


def test_a_screened_run_goes_on_from_the_cpus_plans(long_lists, from_file):
    keys = from_file(2300, 1) | SCREENED | {"repeats": 1, "student.weights": [1, 0.2], "student.phase": 1.2}
    earlier = simulate(BASE | keys | {"descent.steps": 80})
    assert_agrees_with_cpu(keys | {"descent.steps": 90}, earlier)
    assert {(0, 1), (1, 1)} <= set(long_lists)
    assert any(tier and not anchoring for tier, anchoring in long_lists)


@pytest.mark.parametrize(
    "keys",
    [
        SCREENED | BIASED | {"data.dim": 3, "data.precision": "float32"},
        SCREENED | {"student.kind": "real"},
        SCREENED | {"student.activation": "leaky_relu", "student.parameter": -0.4},
        {"data.mode": "fresh"},
        {"data.batch": 5},
    ],
    ids=["screened", "real", "leaky", "fresh", "mini-batches"],
)
def test_the_start_up_check_passes_a_sound_gpu(long_lists, keys):
    assert check.agrees_with_cpu(load_spec({}, BASE | keys), workspace_of(keys))
    assert set(long_lists) == (
        {(0, 0), (0, 1), (1, 0), (1, 1)} if keys.keys() >= SCREENED.keys() else {(0, 0)}
    )


FAULTS = {
    "noise": (making, "finished_label", lambda label, *_: label),
    "edge terms": (sums, "sector_of", lambda phase, _, right=sums.sector_of: right(phase, 0.0)),
    "bands": (anchor, "band_weights", lambda *z, right=anchor.band_weights: (right(*z)[0],) * 2),
    "lists": (anchor, "is_far", lambda *_: False),
}


@simulated_only
@pytest.mark.parametrize("fault", FAULTS)
def test_a_gpu_that_disagrees_stops_the_run(tiny_blocks, checked, monkeypatch, fault):
    monkeypatch.setattr(*FAULTS[fault])
    with pytest.raises(FastneuronError, match="does not agree with the CPU"):
        on_gpu(BIASED | (SCREENED if FAULTS[fault][0] is anchor else {}))


def test_a_piece_that_outgrows_its_room_has_its_list_refused(long_lists, monkeypatch):
    monkeypatch.setattr(workspace.GpuWorkspace, "list_rooms", [0] * 6)
    assert not check.agrees_with_cpu(load_spec({}, BASE | SCREENED), workspace_of(SCREENED))
    assert set(long_lists) == {(0, 0), (0, 1)}


def test_a_file_is_extended_on_either_device(tiny_blocks, tmp_path):
    def run(name, steps, on):
        spec = load_spec({}, BASE | {"descent.steps": steps})
        return fastneuron.load(fastneuron.run(spec, tmp_path / name, device=on, progress=False))

    run("a.h5", 1, "cpu")
    assert run("a.h5", 2, "cuda").attrs["device"] == device.current_device().name
    found, expected = run("a.h5", 4, "cpu"), run("b.h5", 4, "cpu")
    for name in ("weights", "phase", "train_loss", "population_loss"):
        np.testing.assert_allclose(found[name], expected[name], rtol=0, atol=1e-10)


def test_a_failure_of_the_gpu_is_one_line(monkeypatch):
    def fail(*_):
        raise device.CUDAError("CUDA_ERROR_OUT_OF_MEMORY:\nno room")

    monkeypatch.setattr(device, "empty", fail)
    with pytest.raises(
        FastneuronError, match=r"the GPU failed \(CUDA_ERROR_OUT_OF_MEMORY: no room\); end other"
    ):
        on_gpu({})


def test_what_cannot_fit_is_refused(monkeypatch, from_file):
    with_free_memory(monkeypatch, 1000)
    with pytest.raises(BadInput, match=r"needs 200\.0 MB of GPU memory for the samples of data\.file"):
        workspace_of(from_file(1000, 1))
    with pytest.raises(BadInput, match="GPU memory for its passes"):
        workspace_of({})


@pytest.mark.parametrize("dim", [1, 5, 37, 512, 100_000])
@pytest.mark.parametrize("samples", [1, 7000, 10**8 + 1, 10**12])
def test_the_workspace_covers_the_samples_within_the_memory(monkeypatch, dim, samples):
    with_free_memory(monkeypatch, 4 * 10**10)
    cut = workspace_of({"data.dim": dim, "data.samples": samples, "repeats": 20})
    assert cut.seating.parts * cut.seating.held >= dim
    assert cut.held_pieces * cut.piece_tiles * cut.seating.lanes >= samples
    assert cut.device_bytes <= 4 * 10**10
    assert cut.stored == (cut.samples.nbytes < 3 * 10**10)
    assert cut.has_lists == cut.screened or not cut.stored


@pytest.mark.skipif(SIMULATED, reason="full blocks take too long in the simulator")
@pytest.mark.parametrize(
    ("dim", "samples", "keys"),
    [
        (1, 3_000_001, {"descent.steps": 300}),
        (1, 7000, {"repeats": 40, "data.precision": "float32"}),
        (5, 1_000_003, {"descent.steps": 300}),
        (5, 32, {"data.mode": "fresh"}),
        (32, 20_011, {"data.batch": 5000}),
        (37, 10_007, {"data.mode": "fresh"}),
        (200, 20_011, {}),
        (1500, 301, {"descent.steps": 3}),
    ],
)
def test_full_blocks_agree_with_the_cpu(checked, dim, samples, keys):
    assert_agrees_with_cpu(BIASED | {"data.dim": dim, "data.samples": samples, "descent.steps": 20} | keys)
