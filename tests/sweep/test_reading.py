"""Status, loading and collecting, for sweeps that are whole, half finished or ragged."""

import json
import os
import resource
import shutil
import signal
import tracemalloc

import h5py
import numpy as np
import pytest
import xarray as xr

import fastneuron as fn
from fastneuron import cells_of
from fastneuron.loading import Snapshot
from fastneuron.single_run import run_single
from fastneuron.store.lock import writer_lock
from fastneuron.sweep.folder import Sweep
from tests.support.toy_simulation import ToySimulation, at_batch, contents, toy_spec, toy_sweep

pytestmark = pytest.mark.usefixtures("toy")

RAGGED = {
    "data.dim": [3, 1],
    "descent.screening": [True, False],
    "cases": [
        {"name": "brève", "descent": {"steps": 5}, "repeats": 2},
        {"name": "real", "student": {"kind": "real"}, "record": {"every": 3}},
        {"name": "net", "student": {"kind": "network", "width": 2}},
    ],
}


@pytest.fixture
def half_done(toy, tmp_path):
    """Seed 0 is done, 1 interrupted, 2 failed, 3 damaged, 4 another run's file and 5 missing."""
    sweep = toy_sweep(tmp_path / "sweep", {"seed": list(range(6))}, run=[0, 3])
    toy.before_batch = at_batch(1, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run_single(sweep.cells[1].spec, sweep.cells[1].file)
    del toy.before_batch
    sweep.cells[2].record_failure("the node caught fire", "a traceback")
    os.truncate(sweep.cells[3].file, 1000)
    shutil.copy(sweep.cells[0].file, sweep.cells[4].file)
    return sweep


def test_status_gives_each_cells_state_progress_and_reason(half_done):
    found = fn.status(half_done.folder)
    assert [cell.state for cell in found.cells] == ["done", "interrupted", *["failed"] * 3, "missing"]
    assert [cell.progress for cell in found.cells] == pytest.approx([1, 5 / 14, 0, 0, 0, 0])
    assert (found.cells[2].reason, found.cells[2].log) == ("the node caught fire", half_done.cells[2].log)
    assert "truncated" in found.cells[3].reason
    assert "seed is 0 there and 4 here" in found.cells[4].reason
    assert json.loads(json.dumps(found.to_dict()))["counts"]["failed"] == 3
    with writer_lock(half_done.cells[5].file):
        assert (found.state, fn.status(half_done.folder).cells[5].state) == ("failed", "running")


def test_a_cell_is_done_only_for_the_horizon_it_has_reached(tmp_path):
    toy_sweep(tmp_path, {"seed": [0]})
    for keys, state in [
        ({"descent__steps": 14}, "interrupted"),
        ({"repeats": 4}, "interrupted"),
        ({}, "done"),
    ]:
        toy_sweep(tmp_path, {"seed": [0]}, run=[], **keys)
        assert fn.status(tmp_path).state == fn.load(tmp_path).state.item() == state


def test_a_half_finished_sweep_names_what_it_lacks(half_done, tmp_path, caplog, either_size):
    collected = fn.collect(half_done.folder, tmp_path / "all.h5")
    for path in (half_done.folder, collected):
        caplog.clear()
        loaded = fn.load(path)
        assert "5 of 6 cells are not done" in caplog.text
        assert "seed=5 (missing)" in caplog.text
        assert loaded.train_loss.count(["repeat", "step"]).values.tolist() == [20, 9, 0, 0, 0, 0]
        assert (loaded.outcome.sel(seed=5) == -1).all()
        caplog.clear()
        for results in (loaded, path):
            found = [(at, run.state) for at, run in cells_of(results)]
            assert found == [({"seed": 0}, "done"), ({"seed": 1}, "interrupted")]
        assert "5 of 6 cells are not done" in caplog.text
    facts = [
        [(cell.coordinates, cell.state, cell.progress, cell.reason) for cell in fn.status(path).cells]
        for path in (half_done.folder, collected)
    ]
    assert facts[0] == facts[1]


def test_a_sweep_with_no_result_loads_but_is_not_collected(tmp_path):
    toy_sweep(tmp_path, {"seed": [0, 1]}, run=[])
    assert fn.load(tmp_path).state.values.tolist() == ["missing", "missing"]
    assert not list(cells_of(fn.load(tmp_path)))
    with pytest.raises(fn.FastneuronError, match="has a result yet"):
        fn.collect(tmp_path, tmp_path / "all.h5")


def test_cells_of_one_shape_are_stacked_whole(tmp_path):
    sweep = toy_sweep(tmp_path, {"seed": [5, 2**64], "descent.steps": [5, 8]})
    loaded = fn.load(tmp_path)
    assert loaded.weights.dims == ("seed", "descent.steps", "repeat", "step", "input")
    assert loaded.step.values.tolist() == [0, 2, 4, 5, 6, 8]
    for cell in sweep.cells:
        own, stacked = fn.load(cell.file), loaded.sel(cell.coordinates)
        np.testing.assert_array_equal(stacked.weights.sel(step=own.step), own.weights)
        assert stacked.weights.drop_sel(step=own.step).isnull().all()
        np.testing.assert_array_equal(stacked.teacher_weights, own.teacher_weights)


@pytest.fixture(params=["small", "large"])
def either_size(request, monkeypatch):
    """Large sweeps are read twice, and written and read in parts."""
    if request.param == "large":
        for name in ("loading._KEPT_BYTES", "store.collected.SMALL_ARRAY", "store.reading.SMALL_ARRAY"):
            monkeypatch.setattr(f"fastneuron.{name}", 0)
        for name, size in (("_BLOCK_BYTES", 200), ("_CHUNK_COST", 16), ("_BRIDGED_GAP", 16)):
            monkeypatch.setattr(f"fastneuron.store.padded.{name}", size)


def test_a_collected_file_alone_gives_back_every_cell(tmp_path, either_size):
    sweep = toy_sweep(tmp_path / "sweep", RAGGED)
    runs, from_folder = [fn.load(cell.file) for cell in sweep.cells], fn.load(sweep.folder)
    out = fn.collect(sweep.folder, tmp_path / "all.h5")
    shutil.move(sweep.folder, tmp_path / "moved")
    xr.testing.assert_identical(fn.load(out), from_folder)
    with h5py.File(out) as file:
        assert file["weights_unit2_input6"].shape == (2, 3, from_folder.sizes["step"], 2, 6)
    with xr.open_dataset(out, engine="h5netcdf") as plain:
        assert plain["descent.screening"].dtype == bool
        for dataset in (from_folder, plain, out, str(tmp_path / "moved")):
            for (at, run), cell, own in zip(cells_of(dataset), sweep.cells, runs, strict=True):
                assert (at, run.attrs) == (cell.coordinates, own.attrs | {"state": "done"})
                xr.testing.assert_equal(run, own)


def test_cells_of_follows_a_selection(tmp_path):
    sweep = toy_sweep(tmp_path, RAGGED)
    files = {tuple(cell.coordinates.values()): cell.file for cell in sweep.cells}
    for across, within, count in [
        ({"data.dim": 1}, {}, 6),
        ({"case": ["net", "real"]}, {"step": slice(3, 9), "repeat": [2, 0]}, 8),
        ({"data.dim": 3, "descent.screening": False, "case": "net"}, {"repeat": 1}, 1),
    ]:
        cells = list(cells_of(fn.load(tmp_path).sel(across | within).transpose()))
        assert len(cells) == count
        for at, run in cells:
            xr.testing.assert_equal(run.transpose(), fn.load(files[tuple(at.values())]).sel(within))


def test_collect_replaces_only_what_it_supersedes(tmp_path):
    sweep, out = toy_sweep(tmp_path / "sweep", {"seed": [0, 1]}), tmp_path / "all.h5"
    fn.collect(sweep.folder, out)
    toy_sweep(sweep.folder, {"seed": [0, 1, 2]}, descent__steps=20)
    assert fn.load(fn.collect(sweep.folder, out)).sizes["seed"] == 3
    sweep.cells[0].file.unlink()
    one_run = run_single(toy_spec(), tmp_path / "one.h5").path
    before = contents(tmp_path)
    for taken in (out, one_run):
        with pytest.raises(fn.BadInput, match="--overwrite"):
            fn.collect(sweep.folder, taken)
    with pytest.raises(fn.BadInput, match="is a collected sweep"):
        run_single(toy_spec(), out)
    assert contents(tmp_path) == before
    assert fn.status(fn.collect(sweep.folder, out, overwrite=True)).counts["missing"] == 1


def test_collect_never_replaces_a_part_of_its_sweep(tmp_path):
    np.savez(tmp_path / "mine.npz", x=np.ones((4, 2)), y=np.ones(4))
    sweep = toy_sweep(tmp_path / "sweep", {"seed": [0, 1]}, run=[0], data__file=str(tmp_path / "mine.npz"))
    (tmp_path / "link.h5").symlink_to(sweep.cells[0].file)
    before = contents(tmp_path)
    for out in [*(cell.file for cell in sweep.cells), "link.h5", "sweep/sweep.json", "mine.npz"]:
        with pytest.raises(fn.BadInput, match=r"choose another output$"):
            fn.collect(sweep.folder, tmp_path / out, overwrite=True)
    assert contents(tmp_path) == before


def test_a_collected_file_has_each_starts_fate(tmp_path):
    sweep = toy_sweep(tmp_path / "sweep", {"repeats": [2, 4, 5]}, run=[0, 1])
    with h5py.File(fn.collect(sweep.folder, tmp_path / "all.h5")) as file:
        fate = file["fate"]
        meaning = dict(zip(fate.attrs["flag_values"], fate.attrs["flag_meanings"].split(), strict=True))
        words = [[meaning[code] for code in cell] for cell in fate[()]]
    own = [[*fn.start_fates(fn.load(cell.file))] for cell in sweep.cells[:2]]
    assert words == [[*own[0], "absent", "absent"], own[1], ["absent"] * 4]
    assert words[1][2] == "diverged"


def test_arrays_over_any_axes_come_back(toy, tmp_path, either_size):
    """`gate` has a unit in some cells only, and two arrays disagree on the number of units."""

    def more_arrays(self, spec, *options):
        ToySimulation.__init__(self, spec)
        more = [{"gate": {"unit": 2}, "a": {"unit": 2}}, {"b": {"unit": 3}}, {"gate": {}}][spec.seed]
        self.columns |= more | {"teacher_like": {"teacher_unit": spec.seed + 1, "input": 2}}

    toy.__init__ = more_arrays
    sweep = toy_sweep(tmp_path / "sweep", {"seed": [0, 1, 2]})
    for results in (fn.load(sweep.folder), fn.collect(sweep.folder, tmp_path / "all.h5")):
        for (_, run), cell in zip(cells_of(results), sweep.cells, strict=True):
            xr.testing.assert_equal(run, fn.load(cell.file))


def test_unlike_cells_take_the_room_and_the_memory_of_their_numbers(toy, tmp_path, monkeypatch):
    monkeypatch.setattr("fastneuron.store.padded._BLOCK_BYTES", 2**18)
    toy.steps_per_batch = 10**4
    cases = [
        {"name": "many", "repeats": 400, "descent.steps": 20, "record.every": 1},
        {"name": "long", "repeats": 1, "descent.steps": 10**4, "record.every": 1},
    ]
    sweep, out = toy_sweep(tmp_path / "sweep", {"cases": cases}), tmp_path / "all.h5"
    fn.start_fates(fn.load(sweep.cells[0].file))  # imports
    tracemalloc.start()
    fn.collect(sweep.folder, out)
    shapes = [run.weights.shape for path in (out, sweep.folder) for _, run in cells_of(path)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert shapes == [(400, 21, 2), (1, 10_001, 2)] * 2
    assert peak < 8e6  # one padded loss alone has 64 MB
    assert out.stat().st_size < 1.2 * sum(cell.file.stat().st_size for cell in sweep.cells)


def test_a_cell_that_goes_on_while_it_is_read_stays_as_it_was(half_done, monkeypatch):
    monkeypatch.setattr("fastneuron.loading._KEPT_BYTES", 0)
    before, cell = fn.load(half_done.folder), half_done.cells[1]
    snapshot = Snapshot(Sweep.read(half_done.folder))
    run_single(cell.spec, cell.file)
    xr.testing.assert_identical(snapshot.stack.in_memory(snapshot.runs()).to_xarray(), before)
    run_single(toy_spec(20, seed=1), cell.file)
    with pytest.raises(fn.FastneuronError, match="extended or replaced while it was read"):
        list(snapshot.runs())


def test_a_failed_write_leaves_the_earlier_collection(tmp_path, either_size):
    sweep = toy_sweep(tmp_path / "sweep", {"descent.steps": [5, 50]})
    out = fn.collect(sweep.folder, tmp_path / "all.h5")
    before, limits = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    for size in (1000, out.stat().st_size // 2, out.stat().st_size - 1):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        try:
            with pytest.raises(fn.FastneuronError, match=r"cannot write .* too large"):
                fn.collect(sweep.folder, out)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert contents(tmp_path) == before


def test_a_saved_copy_of_a_sweep_still_warns_of_its_unfinished_cells(tmp_path, caplog):
    keys = {"data.mode": "population", "descent.steps": 3, "sweep.seed": [0, 1]}
    folder = fn.run(keys, tmp_path / "sweep", threads=1, progress=False)
    next(folder.glob("cells/seed=1*.h5")).unlink()
    fn.load(folder).to_netcdf(tmp_path / "copy.nc")
    caplog.clear()
    assert [cell for cell, _ in fn.cells_of(tmp_path / "copy.nc")] == [{"seed": 0}]
    assert "1 of 2 cells are not done" in caplog.text
