"""Second writers, readers, full disks and files that are not what they should be."""

import contextlib
import errno
import itertools
import os
import shutil
import socket
import subprocess
import sys
import threading
import tracemalloc
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import xarray as xr

import fastneuron as fn
from fastneuron.single_run import run_single
from fastneuron.store import Locked, lock
from tests.support.toy_simulation import assert_same_run, at_batch, contents, toy_spec

pytestmark = pytest.mark.usefixtures("toy")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.h5"


def break_off(toy, spec, path):
    toy.before_batch = at_batch(2, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run_single(spec, path)
    del toy.before_batch


def test_a_second_writer_is_refused_until_the_first_is_killed(path):
    script = (
        "import pathlib, sys; from fastneuron.store.lock import writer_lock\n"
        "with writer_lock(pathlib.Path(sys.argv[1])): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, path], **pipes) as first:
        first.stdout.readline()
        with pytest.raises(Locked, match=f"being written by process {first.pid} on"):
            run_single(toy_spec(), path, overwrite=True)
        assert fn.status(path).state == "running"
        first.kill()
    assert fn.status(path).state == "missing"
    assert run_single(toy_spec(), path).action == "created"
    assert list(path.parent.iterdir()) == [path]


def test_during_a_run_readers_see_committed_rows_and_writers_are_refused(toy, path):
    seen = []

    def look():
        with xr.open_dataset(path, engine="h5netcdf") as plain:
            seen.extend([plain.rows_done.values.tolist(), fn.status(path).state])
        with pytest.raises(Locked):
            run_single(toy_spec(30), path)

    toy.before_batch = at_batch(1, look)
    run_single(toy_spec(30), path)
    assert seen == [[3, 3, 3], "running"]


@pytest.mark.parametrize("steps_per_batch", [5, 50], ids=["broken off", "in one go"])
def test_plain_readers_find_nan_in_exactly_the_rows_that_never_came(toy, path, steps_per_batch):
    toy.steps_per_batch, toy.before_batch = steps_per_batch, at_batch(1, lambda: 1 / 0)
    with contextlib.suppress(ZeroDivisionError):
        run_single(toy_spec(30), path)
    with h5py.File(path) as file:
        missing = np.arange(16) >= file["rows_done"][()][:, None]
        assert missing[-1].any()
        np.testing.assert_array_equal(np.isnan(file["train_loss"]), missing)
        np.testing.assert_array_equal(np.isnan(file["weights"]).all(axis=2), missing)


def test_open_handles_block_neither_resuming_nor_extending(toy, path):
    break_off(toy, toy_spec(30), path)
    with h5py.File(path) as handle, xr.open_dataset(path, engine="h5netcdf") as lazy:
        assert handle["rows_done"][0] == lazy.rows_done[0] == 5
        assert run_single(toy_spec(30), path).action == "resumed"
        assert fn.load(path).rows_done[0] == 16
        assert run_single(toy_spec(40), path).action == "extended"
        assert fn.load(path).rows_done[0] == 21


def test_where_locks_are_refused_only_a_living_writer_blocks(path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(os, "lockf", refuse)
    assert run_single(toy_spec(), path).action == "created"
    companion, here = path.with_name(".run.h5.lock"), socket.gethostname()
    for holder, age, alive in [
        (f"process {os.getppid()} on {here}", 1000, True),
        (f"process {2**22 + 1} on {here}", 0, False),  # above any process number
        ("process 1 on another-node", 0, True),
        ("", 0, True),  # created this instant, and not yet signed
        ("process 1 on another-node", lock.LEASE_SECONDS + 1, False),
    ]:
        companion.write_text(holder)
        os.utime(companion, (0, companion.stat().st_mtime - age))
        assert lock.is_locked(path) == alive
        if alive:
            with pytest.raises(Locked, match=holder or "another process"):
                run_single(toy_spec(), path, overwrite=True)
        else:
            assert run_single(toy_spec(), path, overwrite=True).action == "created"


def test_a_run_too_large_for_the_disk_is_refused_with_its_size(path):
    with pytest.raises(fn.FastneuronError, match=r"needs 16\.0 PB but its disk has"):
        run_single(toy_spec(10**12, 1000), path)
    assert not contents(path.parent)


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EDQUOT])
def test_a_disk_that_fills_during_an_extension_changes_nothing(path, monkeypatch, code):
    run_single(toy_spec(), path)
    before, pwrite = contents(path.parent), os.pwrite
    for room in (0, 100, 5000, path.stat().st_size - 500):
        written = [0]

        def limited(descriptor, data, offset, room=room, written=written):
            written[0] += len(data)
            if written[0] > room:
                raise OSError(code, os.strerror(code))
            return pwrite(descriptor, data, offset)

        monkeypatch.setattr(os, "pwrite", limited)
        with pytest.raises(fn.FastneuronError, match=r"cannot write .* free some space") as failure:
            run_single(toy_spec(300), path)
        assert failure.value.exit_status == 1
        assert contents(path.parent) == before


def test_no_commit_vouches_for_rows_that_failed_in_the_background(path, monkeypatch):
    reference, pwrite, failed = run_single(toy_spec(), path.with_name("reference.h5")).path, os.pwrite, []
    monkeypatch.setattr("fastneuron.store.writer.BLOCK", 4)
    monkeypatch.setattr("fastneuron.single_run.FIRST_COMMIT_SECONDS", 0)

    def fails_once(descriptor, data, offset):
        if path.exists() and not failed and threading.current_thread() is not threading.main_thread():
            failed.append(offset)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return pwrite(descriptor, data, offset)

    monkeypatch.setattr(os, "pwrite", fails_once)
    with pytest.raises(fn.FastneuronError, match="free some space"):
        run_single(toy_spec(), path)
    assert run_single(toy_spec(), path).action == "resumed"
    assert_same_run(path, reference)


def test_short_writes_are_completed(path, monkeypatch):
    reference, pwrite = run_single(toy_spec(), path.with_name("reference.h5")).path, os.pwrite
    monkeypatch.setattr(os, "pwrite", lambda descriptor, data, offset: pwrite(descriptor, data[:50], offset))
    run_single(toy_spec(), path)
    assert_same_run(path, reference)


def set_version(path):
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 3


def replace_by_foreign(path):
    with h5py.File(path, "w") as file:
        file["step"], file.attrs["format_version"] = [1, 2], 1


def drop_counter(path):
    with h5py.File(path, "r+") as file:
        del file["rows_done"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: os.truncate(path, path.stat().st_size - 1), "is truncated"),
        (lambda path: os.truncate(path, 600), "is truncated"),
        (lambda path: os.truncate(path, 0), "not an HDF5 file"),
        (lambda path: path.write_text("my notes"), "not an HDF5 file"),
        (replace_by_foreign, "some other HDF5 file"),
        (set_version, "format_version 3.*upgrade"),
        (drop_counter, "is damaged"),
    ],
)
def test_a_wrong_file_gets_one_clear_line_and_is_not_changed(path, spoil, message):
    run_single(toy_spec(), path)
    spoil(path)
    before = contents(path.parent)
    for use in (fn.load, fn.status, lambda path: run_single(toy_spec(20), path)):
        with pytest.raises(fn.BadInput, match=f"run.h5 .*{message}") as failure:
            use(path)
        assert "\n" not in str(failure.value)
    assert contents(path.parent) == before


def test_outputs_that_cannot_be_files_are_refused(path):
    with pytest.raises(fn.BadInput, match="is not a file"):
        run_single(toy_spec(), path.parent, overwrite=True)
    path.write_text("in the way")
    with pytest.raises(fn.FastneuronError, match="cannot write"):
        run_single(toy_spec(), path / "below.h5")


def test_one_spoilt_checkpoint_is_survived_and_two_are_reported(toy, path):
    reference = run_single(toy_spec(30), path.with_name("reference.h5")).path
    break_off(toy, toy_spec(30), path)
    for slots in ([0], [1], [0, 1]):
        copy = shutil.copy(path, path.with_name("copy.h5"))
        with h5py.File(copy, "r+") as file:
            file["checkpoint/slots"][slots, 4] += 1
        if len(slots) == 2:
            with pytest.raises(fn.BadInput, match="checkpoint is damaged"):
                run_single(toy_spec(30), copy)
        else:
            run_single(toy_spec(30), copy)
            assert_same_run(copy, reference)


def test_memory_does_not_grow_with_the_rows(toy, path, monkeypatch):
    monkeypatch.setattr("fastneuron.store.writer._LARGEST_IN_BACKGROUND", 0)  # or the peak depends on timing

    def advance(self, state, stop):
        for first, end in itertools.pairwise(
            range(int(state["step"][0]), self.spec.descent.steps + 2, 10_000)
        ):
            state["step"][0], row = end, np.arange(first, end)
            repeat, length = np.array([[0], [len(row)]])
            yield SimpleNamespace(repeat=repeat, first=row[:1], length=length, values={"train_loss": row / 2})

    toy.advance = advance
    peaks = []
    for rows in (300_000, 1_200_000):
        tracemalloc.start()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("fastneuron.single_run.FIRST_COMMIT_SECONDS", 1e9)
            for horizon in (rows // 2, rows):
                run_single(toy_spec(horizon - 1, 1, record__every=1), path, overwrite=horizon < rows)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 1e6  # one more column in memory would take 7 MB
    np.testing.assert_array_equal(fn.load(path).train_loss[0], np.arange(rows) / 2)


def test_a_writer_shows_life_however_long_its_work_takes(path, monkeypatch):
    touched = threading.Event()
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.01)
    monkeypatch.setattr(os, "utime", lambda descriptor: touched.set())
    with lock.writer_lock(path):
        assert touched.wait(60)
