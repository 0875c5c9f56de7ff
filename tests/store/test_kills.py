"""A kill before each write in turn, and in the middle of each, loses nothing that was committed."""

import itertools
import os
import signal

import h5py
import numpy as np
import pytest
import xarray as xr

import fastneuron as fn
from fastneuron.single_run import run_single
from tests.support.toy_simulation import assert_same_run, at_batch, toy_spec, toy_sweep

pytestmark = [
    pytest.mark.usefixtures("toy"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),  # the child uses no thread's work
]


def killed_at(point, work):
    """Do the work in a child that gets SIGKILL at this point of its writing; false if it got through."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGKILL)
        return status != 0
    points, pwrite = itertools.count(), os.pwrite

    def fatal(call):
        def checked(*arguments):
            if next(points) == point:
                os.kill(os.getpid(), signal.SIGKILL)
            return call(*arguments)

        return checked

    # Files are torn between numbers, as their arrays are aligned.
    os.pwrite = fatal(lambda descriptor, data, offset: pwrite(descriptor, data[: torn(data)], offset))
    halves = itertools.cycle([True, False])

    def torn(data):
        return (len(data) // 16 * 8 if next(halves) else 0) or len(data)

    os.ftruncate, os.replace, os.unlink = map(fatal, (os.ftruncate, os.replace, os.unlink))
    os.fsync = lambda descriptor: None  # a kill loses nothing that the system has been given
    try:
        work()
        os._exit(0)
    finally:
        os._exit(1)


def each_kill(path, work):
    """Yields after each kill that left `path` in a new state. Every attempt starts from the same file."""
    original, seen = path.read_bytes() if path.exists() else None, set()
    for point in itertools.count():
        path.unlink(missing_ok=True)
        if original:
            path.write_bytes(original)
        if not killed_at(point, work):
            return
        state = path.read_bytes() if path.exists() else None
        assert state or not original
        if state not in seen:
            seen.add(state)
            yield


def committed_rows(path, reference):
    """Checks the file with plain readers against an unbroken run, and counts its rows."""
    with h5py.File(path) as file:
        rows_done, outcome = file["rows_done"][()], file["outcome"][()]
    with xr.open_dataset(path, engine="h5netcdf") as plain:
        plain.load()
    loaded = fn.load(path)
    for repeat, rows in enumerate(rows_done):
        assert outcome[repeat] != 1 or rows == plain.sizes["step"]
        for name in ("weights", "phase", "train_loss"):
            expected = reference[name].sel(step=plain.step[:rows]).values[repeat]
            np.testing.assert_array_equal(plain[name].values[repeat, :rows], expected)
            np.testing.assert_array_equal(loaded[name].values[repeat, :rows], expected)
            assert np.isnan(loaded[name].values[repeat, rows:]).all()
    return rows_done.sum()


def prepare(toy, before, path):
    if before == "interrupted":
        toy.before_batch = at_batch(1, lambda: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            run_single(toy_spec(), path)
        del toy.before_batch
    elif before == "shorter":
        run_single(toy_spec(5, 2), path)


@pytest.fixture
def reference(toy, tmp_path):
    """Every step of the run, so that it holds the last rows of shorter ones too."""
    return fn.load(run_single(toy_spec(record__every=1), tmp_path / "every.h5").path)


@pytest.mark.parametrize("before", ["nothing", "interrupted", "shorter"])
def test_a_killed_run_opens_and_resumes_to_the_unbroken_result(toy, tmp_path, reference, before):
    path, unbroken = tmp_path / "run.h5", run_single(toy_spec(), tmp_path / "unbroken.h5").path
    prepare(toy, before, path)
    rows = []
    for _ in each_kill(path, lambda: run_single(toy_spec(), path)):
        rows.append(committed_rows(path, reference) if path.exists() else 0)
        run_single(toy_spec(), path)
        assert_same_run(path, unbroken)
    assert rows == sorted(rows)  # a later kill never leaves less
    assert len(set(rows)) >= 3
    assert rows[-1] == 8 + 8 + 4
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("collected_before", [False, True])
def test_a_killed_collect_leaves_the_old_file_or_the_new(tmp_path, collected_before):
    sweep, out = toy_sweep(tmp_path / "sweep", {"seed": [0, 1]}, run=[0]), tmp_path / "all.h5"
    if collected_before:
        fn.collect(sweep.folder, out)
    run_single(sweep.cells[1].spec, sweep.cells[1].file)
    done = []
    for _ in each_kill(out, lambda: fn.collect(sweep.folder, out)):
        if out.exists():
            with h5py.File(out), xr.open_dataset(out, engine="h5netcdf") as plain:
                done.append(int((plain.load().state == "done").sum()))
        xr.testing.assert_equal(fn.load(fn.collect(sweep.folder, out)), fn.load(sweep.folder))
    assert done == [1, 2][not collected_before :]


def test_a_power_cut_may_drop_any_write_since_the_last_sync(toy, tmp_path, reference):
    path, unbroken = tmp_path / "run.h5", run_single(toy_spec(), tmp_path / "unbroken.h5").path
    prepare(toy, "interrupted", path)
    disk, unsynced, pwrite = bytearray(path.read_bytes()), [[]], os.pwrite

    def noted(descriptor, data, offset):
        if os.path.samestat(os.fstat(descriptor), path.stat()):
            unsynced[-1].append((offset, bytes(data)))
        return pwrite(descriptor, data, offset)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "pwrite", noted)
        patch.setattr(os, "fsync", lambda descriptor: unsynced.append([]))
        run_single(toy_spec(), path)
    seen = set()
    for writes in unsynced:
        for offset, data in writes:  # the worst case: this one alone reached the disk
            if (image := bytes(disk[:offset] + data + disk[offset + len(data) :])) not in seen:
                seen.add(image)
                path.write_bytes(image)
                committed_rows(path, reference)
                run_single(toy_spec(), path)
                assert_same_run(path, unbroken)
        for offset, data in writes:
            disk[offset : offset + len(data)] = data
    assert len(seen) > 8
