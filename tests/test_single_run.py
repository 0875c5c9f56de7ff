"""What running a spec does to the file that is, or is not, already there."""

import logging
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
import xarray as xr

import fastneuron as fn
from fastneuron import progress
from fastneuron.signals import STOP_SIGNALS, stop_on_signals
from fastneuron.single_run import run_single
from fastneuron.spec import Spec
from fastneuron.store import checkpoint
from tests.support.toy_simulation import assert_same_run, at_batch, contents, toy_spec

pytestmark = pytest.mark.usefixtures("toy")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.h5"


def unbroken(spec, path):
    return run_single(spec, path.with_name("unbroken.h5"), overwrite=True).path


def interrupt(toy, spec, path, number=signal.SIGTERM):
    toy.before_batch = at_batch(1, lambda: signal.raise_signal(number))
    with pytest.raises(fn.Stopped, match="is saved") as stopped:
        run_single(spec, path)
    del toy.before_batch
    return stopped.value


def test_a_new_file_holds_the_run_for_plain_xarray(path):
    report = run_single(toy_spec(), path)
    assert (report.action, report.steps) == ("created", 14 + 14 + 7)
    assert report.outcomes == {"running": 0, "finished": 2, "diverged": 1}
    iterates = [1 / 3]
    for _ in range(13):
        iterates.append(3.9 * iterates[-1] * (1 - iterates[-1]))
    with xr.open_dataset(path, engine="h5netcdf") as plain:
        assert plain.weights.dims == ("repeat", "step", "input")
        assert plain.step.values.tolist() == [0, 2, 4, 6, 8, 10, 12, 13]
        np.testing.assert_array_equal(plain.phase[0], 5 * np.take(iterates, plain.step))
        assert plain.rows_done.values.tolist() == [8, 8, 4]
        assert plain.outcome.values.tolist() == [1, 1, 2]
        assert plain.outcome.flag_meanings == "running finished diverged"
        assert plain.weights[2, 4:].isnull().all()
        assert Spec.from_toml(plain.spec) == toy_spec()
        xr.testing.assert_equal(plain, fn.load(path))
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("asked", "held"), [((21, 3), (21, 3)), ((13, 5), (13, 5)), ((20, 2), (20, 3)), ((6, 4), (13, 4))]
)
@pytest.mark.parametrize("interrupted", [False, True])
def test_an_extended_run_equals_an_unbroken_one(toy, path, asked, held, interrupted):
    interrupt(toy, toy_spec(), path) if interrupted else run_single(toy_spec(), path)
    assert run_single(toy_spec(*asked), path).action == "extended"
    assert_same_run(path, unbroken(toy_spec(*held), path))


def test_rows_survive_being_written_and_copied_in_many_blocks(path, monkeypatch):
    reference = unbroken(toy_spec(400, 4, data__dim=3), path)
    monkeypatch.setattr("fastneuron.store.writer.BLOCK", 20)
    run_single(toy_spec(101, 3, data__dim=3), path)
    run_single(toy_spec(400, 4, data__dim=3), path)
    assert_same_run(path, reference)


@pytest.mark.parametrize("asked", [{}, {"steps": 5}, {"repeats": 1}, {"descent__screening": False}])
def test_a_complete_file_is_left_alone(path, asked, caplog):
    run_single(toy_spec(), path)
    before = contents(path.parent)
    with caplog.at_level(logging.INFO):
        assert run_single(toy_spec(**asked), path).action == "nothing"
    assert ("descent.steps = 13 (not 5)" in caplog.text) == ("steps" in asked)
    assert "Nothing to do" in caplog.text
    assert contents(path.parent) == before


def test_a_smaller_horizon_resumes_only_if_it_was_not_reached(toy, path):
    interrupt(toy, toy_spec(40), path)
    assert run_single(toy_spec(8), path).action == "nothing"
    assert run_single(toy_spec(30), path).action == "resumed"
    assert_same_run(path, unbroken(toy_spec(40), path))


def test_a_complete_file_is_answered_and_loaded_without_numba(path):
    run_single(toy_spec(), path)
    script = (
        "import sys, fastneuron as fn; from fastneuron.spec import Spec;"
        "from fastneuron.single_run import run_single;"
        "report = run_single(Spec.from_toml(fn.load(sys.argv[1]).spec), sys.argv[1]);"
        "print(report.action, 'numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "nothing False\n"


def test_another_run_is_refused_by_its_keys_unless_overwritten(path):
    run_single(toy_spec(), path)
    before, other = contents(path.parent), toy_spec(seed=2**70, descent__decay=20)
    with pytest.raises(fn.BadInput, match=r"seed is 0 there .* descent.decay is unset there and 20.0 here"):
        run_single(other, path)
    assert contents(path.parent) == before
    assert run_single(other, path, overwrite=True).action == "created"
    assert_same_run(path, unbroken(other, path))


def test_overwriting_keeps_the_old_result_until_the_new_run_works(toy, path):
    run_single(toy_spec(), path)
    before = contents(path.parent)
    toy.before_batch = at_batch(0, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run_single(toy_spec(seed=1), path, overwrite=True)
    assert contents(path.parent) == before


def test_a_sample_file_is_known_by_its_numbers(path):
    first, moved = path.with_name("first.npz"), path.with_name("moved.npz")
    np.savez(first, x=np.ones((4, 2)), y=np.ones(4))
    run_single(toy_spec(data__file=str(first)), path)
    first.rename(moved)
    assert run_single(toy_spec(15, data__file=str(moved)), path).action == "extended"
    np.savez(moved, x=np.ones((4, 2)), y=np.zeros(4))
    for steps in (15, 17):
        with pytest.raises(fn.BadInput, match=r"samples in data\.file"):
            run_single(toy_spec(steps, data__file=str(moved)), path)
    with pytest.raises(fn.BadInput, match=r"is data\.file itself"):
        run_single(toy_spec(data__file=str(moved)), moved, overwrite=True)


def test_an_output_never_replaces_its_spec(tmp_path):
    spec, link = tmp_path / "q.toml", tmp_path / "link.h5"
    spec.write_text("descent.steps = 3")
    link.symlink_to(spec)
    for out in (spec, link):
        with pytest.raises(fn.BadInput, match="is the spec itself"):
            fn.run(spec, out, overwrite=True)
    assert spec.read_text() == "descent.steps = 3"


def test_the_advice_after_a_stop_does_not_overwrite_again(toy, path):
    toy.before_batch = at_batch(1, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(fn.Stopped, match="is saved; run it again without --overwrite to resume"):
        run_single(toy_spec(30), path, overwrite=True)


def test_extending_keeps_links_permissions_and_the_users_additions(path):
    run_single(toy_spec(), path)
    with h5py.File(path, "r+") as file:
        file.attrs["note"], file["mine/fit"] = "for figure 2", [1.5, 2.5]
    path.chmod(0o640)
    (link := path.with_name("link.h5")).symlink_to(path)
    run_single(toy_spec(20), link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o640)
    with h5py.File(path) as file:
        assert (file.attrs["note"], file["mine/fit"][1], file["step"][-1]) == ("for figure 2", 2.5, 20)


def test_a_file_that_was_compressed_still_resumes(toy, path):
    interrupt(toy, toy_spec(30), path)
    with h5py.File(path, "r+") as file:
        file.create_dataset("phase", data=file.pop("phase")[()], compression="gzip")
    run_single(toy_spec(30), path)
    assert_same_run(path, unbroken(toy_spec(30), path))


@pytest.mark.parametrize(("number", "status"), list(zip(STOP_SIGNALS, (75, 75, 130), strict=True)))
def test_a_signal_saves_even_when_no_commit_is_due(toy, path, number, status, monkeypatch):
    monkeypatch.setattr("fastneuron.single_run.FIRST_COMMIT_SECONDS", 1e9)
    handlers = list(map(signal.getsignal, STOP_SIGNALS))
    assert interrupt(toy, toy_spec(30), path, number).exit_status == status
    assert list(map(signal.getsignal, STOP_SIGNALS)) == handlers
    assert fn.load(path).rows_done.values.tolist() == [5, 6, 4]
    assert fn.status(path).state == "interrupted"
    report = run_single(toy_spec(30), path)
    assert (report.action, report.steps) == ("resumed", 21 + 19)
    assert_same_run(path, unbroken(toy_spec(30), path))


def test_a_stop_does_not_save_again_what_was_just_saved(toy, path, monkeypatch):
    saved, save = [], checkpoint.save
    monkeypatch.setattr(checkpoint, "save", lambda *given: saved.append(save(*given)))
    interrupt(toy, toy_spec(30), path)
    assert len(saved) == 2  # one for each batch
    assert fn.load(path).rows_done.values.tolist() == [5, 6, 4]


def test_a_signal_cuts_the_wait_for_the_first_rows_short(toy, path):
    toy.before_batch = at_batch(0, lambda: (signal.raise_signal(signal.SIGTERM), pytest.fail("went on")))
    with pytest.raises(fn.Stopped, match="SIGTERM"):
        run_single(toy_spec(), path)
    assert not contents(path.parent)


def test_an_outer_block_shares_the_stop_request(toy, path):
    with stop_on_signals() as stop:
        interrupt(toy, toy_spec(30), path, signal.SIGUSR1)
        assert stop.signal_number == signal.SIGUSR1


def test_a_run_works_off_the_main_thread(path):
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(run_single, toy_spec(), path).result().action == "created"


def test_a_short_run_syncs_once(path, monkeypatch):
    monkeypatch.setattr("fastneuron.single_run.FIRST_COMMIT_SECONDS", 1e9)
    synced = []
    monkeypatch.setattr(os, "fsync", synced.append)
    run_single(toy_spec(), path)
    assert len(synced) == 1


def test_a_log_gets_lines_of_progress(path, monkeypatch, caplog):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    with caplog.at_level(logging.INFO):
        run_single(toy_spec(), path)
    assert [line.split()[1] for line in caplog.messages] == ["86%", "100%"]  # the first starts the clock


def test_a_requeued_job_script_overwrites_only_once(toy, path, monkeypatch):
    def action(job, restarts, spec):
        monkeypatch.setenv("SLURM_JOB_ID", job)
        monkeypatch.setenv("SLURM_RESTART_COUNT", restarts)
        return run_single(spec, path, overwrite=True).action

    assert [action("7", restarts, toy_spec()) for restarts in "001"] == ["created", "created", "nothing"]
    toy.before_batch = at_batch(0, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):  # before the old result is replaced
        action("8", "0", toy_spec())
    toy.before_batch = at_batch(1, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):  # so it begins anew, and this time gets further
        action("8", "1", toy_spec())
    del toy.before_batch
    assert action("8", "2", toy_spec()) == "resumed"
    assert action("8", "3", toy_spec(seed=1)) == "created"
