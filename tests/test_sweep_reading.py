"""Status, loading and collecting, for sweeps that are whole, half finished or ragged."""

import json
import os
import shutil
from contextlib import closing

import h5py
import numpy as np
import pytest
import xarray as xr
from toy_simulation import at_batch, contents, toy_spec, toy_sweep

import fastneuron as fn
from fastneuron import cells_of
from fastneuron.single_run import run_single
from fastneuron.store.layout import Variable
from fastneuron.store.lock import writer_lock
from fastneuron.store.rawfile import RawFile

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


def test_a_half_finished_sweep_names_what_it_lacks(half_done, tmp_path, caplog):
    collected = fn.collect(half_done.folder, tmp_path / "all.h5")
    for path in (half_done.folder, collected):
        caplog.clear()
        loaded = fn.load(path)
        assert "5 of 6 cells are not done" in caplog.text
        assert "seed=5 (missing)" in caplog.text
        assert loaded.train_loss.count(["repeat", "step"]).values.tolist() == [20, 9, 0, 0, 0, 0]
        assert (loaded.outcome.sel(seed=5) == -1).all()
        assert [(at, run.state) for at, run in cells_of(loaded)] == [
            ({"seed": 0}, "done"),
            ({"seed": 1}, "interrupted"),
        ]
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


def test_a_collected_file_alone_gives_back_every_cell(tmp_path):
    sweep = toy_sweep(tmp_path / "sweep", RAGGED)
    runs, from_folder = [fn.load(cell.file) for cell in sweep.cells], fn.load(sweep.folder)
    out = fn.collect(sweep.folder, tmp_path / "all.h5")
    shutil.rmtree(sweep.folder)
    xr.testing.assert_identical(fn.load(out), from_folder)
    with h5py.File(out) as file:
        assert file["weights_unit2_input6"].shape == (2, 3, from_folder.sizes["step"], 2, 6)
    with xr.open_dataset(out, engine="h5netcdf") as plain:
        assert plain["descent.screening"].dtype == bool
        for dataset in (from_folder, plain):
            for (at, run), cell, own in zip(cells_of(dataset), sweep.cells, runs, strict=True):
                assert (at, run.attrs) == (cell.coordinates, own.attrs | {"state": "done"})
                xr.testing.assert_equal(run, own)


def test_more_text_than_hdf5_keeps_in_its_cache_is_written_right(tmp_path):
    texts = np.array([f"{number:é>600}" for number in range(8000)], object)
    variables = {"n": Variable(("n",), texts.shape)}
    variables |= {name: Variable(("n",), texts.shape, text=texts) for name in "ab"}
    with closing(RawFile.drafted(tmp_path / "texts.h5", variables, {})) as file:
        file.publish()
    with h5py.File(file.path) as plain:
        assert plain["a"].asstr()[()].tolist() == plain["b"].asstr()[()].tolist() == texts.tolist()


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
