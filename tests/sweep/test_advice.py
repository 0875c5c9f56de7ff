"""A failed cell is told with its cause, and with advice that spares the other cells."""

import errno
import os
import pickle
import signal

import h5py
import pytest

import fastneuron as fn
from fastneuron.exceptions import DiskFull, UnusableFile
from fastneuron.single_run import run_single
from fastneuron.store.existing import WrittenMeanwhile
from fastneuron.sweep.running import run_cells
from tests.support.toy_simulation import toy_sweep

pytestmark = pytest.mark.usefixtures("toy")


@pytest.mark.parametrize(
    "error",
    [
        fn.BadInput("a cause alone"),
        fn.Stopped("stopped", signal.SIGINT),
        *(kind("a cause", "some advice") for kind in (UnusableFile, DiskFull, WrittenMeanwhile)),
    ],
)
def test_an_error_is_pickled_whole(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


def reason_after_running(sweep, simulate):
    ((cell, reason),) = run_cells(sweep, threads=1, device="cpu", progress=False, simulate=simulate).failures
    assert fn.status(sweep.folder).cells[0].reason == (reason if cell.log.exists() else None)
    return reason


def test_a_full_disk_is_not_met_with_the_same_command(toy, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space")

    sweep = toy_sweep(tmp_path, {"seed": [0]}, run=[])
    monkeypatch.setattr(os, "pwrite", full)
    assert reason_after_running(sweep, toy).endswith(
        ".h5: No space; free some space and run the sweep again without --overwrite"
    )


def test_a_cell_that_another_process_wrote_is_not_met_with_the_same_command(toy, tmp_path):
    def overtaken(spec, *_):
        run_single(spec, sweep.cells[0].file)
        return toy(spec)

    sweep = toy_sweep(tmp_path, {"seed": [0]}, run=[])
    assert reason_after_running(sweep, overtaken).endswith(
        "was just written by another process; run the sweep again without --overwrite"
    )


def test_a_damaged_checkpoint_costs_only_its_cell(toy, tmp_path):
    with h5py.File(toy_sweep(tmp_path, {"seed": [0]}).cells[0].file, "r+") as file:
        file["checkpoint/slots"][:, 4] += 1
    longer = toy_sweep(tmp_path, {"seed": [0]}, run=[], descent__steps=20)
    assert "its checkpoint is damaged; copy that one file again, or move" in reason_after_running(longer, toy)


@pytest.mark.parametrize("advice", ["run it anew with --overwrite", "run the same command again"])
def test_stored_advice_for_a_single_run_is_quoted_with_a_warning(advice, tmp_path):
    sweep, stored = toy_sweep(tmp_path / "out", {"seed": [0]}), f"it broke; {advice}"
    sweep.cells[0].record_failure(stored)
    told = fn.status(sweep.folder).cells[0].reason
    assert f'"{stored}"' in told and told.endswith("run the sweep without --overwrite")
    collected = fn.collect(sweep.folder, "all.h5")
    assert fn.status(collected).cells[0].reason == told
    with h5py.File(collected, "r+") as file:
        file["reason"][0] = stored  # as release 0.1 collected it
    assert fn.status(collected).cells[0].reason == told
