"""Submitting, the status and a task's ends, against stand-ins for Slurm's programs."""

import os
import signal
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

import fastneuron as fn
from fastneuron.cli import main
from fastneuron.slurm import queue, task
from fastneuron.store import lock
from fastneuron.store.rawfile import beside
from fastneuron.sweep import running
from tests.support.toy_simulation import toy_sweep

pytestmark = pytest.mark.usefixtures("toy")
SPEC = {"repeats": 3, "descent": {"steps": 13}, "record": {"every": 2}, "sweep": {"seed": [0, 1, 2]}}


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Only the programs made here are on the PATH. Each adds its call to the file `calls`."""

    def make(name, code=""):
        file = tmp_path / "bin" / name
        file.write_text(f'#!/bin/sh\necho {name} "$@" >> calls\n{code}\n')
        file.chmod(0o755)

    (tmp_path / "bin").mkdir()
    (tmp_path / "calls").touch()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    make("scontrol")
    make("squeue")
    make("sbatch", "echo 'Welcome'; echo '41;far'; echo 'You have 7 hours left'")
    return make


@pytest.fixture
def sweep(program, tmp_path):
    """Its first cell is done."""
    return toy_sweep(tmp_path / "out", {"seed": [0, 1, 2]}, run=[0])


def states(path="out"):
    return [cell.state for cell in fn.status(path).cells]


def calls(name):
    return [line for line in Path("calls").read_text().splitlines() if line.startswith(name)]


def test_slurm_is_asked_only_about_a_folder_that_records_a_job(sweep, program):
    assert states() == ["done", "missing", "missing"] and not calls("squeue")
    assert fn.submit(SPEC, "out").job_id == "41"
    program("squeue", "echo 'CLUSTER: far'; echo 41 1; echo 40 0")
    assert states() == ["done", "missing", "queued"] and "--clusters=far" in calls("squeue")[-1]
    assert "out: 1 done, 1 queued, 1 missing" in CliRunner().invoke(main, ["status", "out"]).output
    assert fn.status("out").state == "queued"
    with pytest.raises(fn.FastneuronError, match="`scancel 41 --clusters=far`"):
        fn.submit(SPEC, "out", overwrite=True)


@pytest.mark.parametrize(
    ("squeue", "words"),
    [(None, "not on the PATH"), ("echo no controller >&2; exit 1", "no controller"), ("hang", "no answer")],
)
def test_a_status_does_without_slurm(sweep, program, tmp_path, monkeypatch, caplog, squeue, words):
    fn.submit(SPEC, "out")
    program("squeue", squeue)
    if squeue is None:
        (tmp_path / "bin" / "squeue").unlink()
    elif squeue == "hang":
        program("squeue", "exec /bin/sleep 60")
        monkeypatch.setattr(queue, "_PATIENCE_SECONDS", 0.05)
    assert states() == ["done", "missing", "missing"] and words in caplog.text


def test_a_job_without_a_number_is_not_called_submitted(sweep, program):
    program("sbatch", "echo Valid gres options are: gpu")
    with pytest.raises(fn.FastneuronError, match="no job's number"):
        fn.submit(SPEC, "out", sbatch="--gres=help")


def run_task(restarts=0):
    options = ["--job=41", "--task=0", f"--restarts={restarts}", "--device=cpu", "--max-requeues=2"]
    return CliRunner().invoke(task.main, ["out/slurm/1", *options]).exit_code


def test_only_a_task_s_own_requeues_count(sweep, monkeypatch, caplog):
    def stopped(*_, **__):
        raise fn.Stopped("", ends.pop(0))

    fn.submit(SPEC, "out", overwrite=True)
    monkeypatch.setattr(running, "run_cells", stopped)
    ends, requeues = [signal.SIGTERM] * 3 + [signal.SIGUSR1] * 3, []
    for restarts in range(len(ends)):
        assert run_task(restarts) == 75
        requeues.append(len(calls("scontrol requeue 41_0")))
    assert requeues == [0, 0, 0, 1, 2, 2]
    assert "(--max-requeues is 2); to go on, submit the sweep again without --overwrite" in caplog.text


def test_a_task_waits_out_the_lease_of_a_job_killed_on_another_node(sweep, monkeypatch):
    def run_cells(mine, **_):
        locked.append(lock.is_locked(mine.cells[0].file))
        return running.SweepReport(mine, {})

    fn.submit(SPEC, "out")
    monkeypatch.setattr(running, "run_cells", run_cells)
    locked, lease = [], beside(sweep.cells[1].file, "lock")
    lease.write_text("process 7 on another-node")
    monkeypatch.setattr(time, "sleep", lambda _: os.utime(lease, (0, time.time() - lock.LEASE_SECONDS - 1)))
    assert run_task() == 0 and locked == [False]


@pytest.mark.parametrize("damage", ["truncated", "zeroed", "another run", "logged by 0.1.0"])
def test_the_advice_on_a_damaged_cell_concerns_that_cell_alone(program, tmp_path, caplog, damage):
    first, cell, _ = toy_sweep(tmp_path / "out", {"seed": [0, 1, 2]}).cells
    whole = first.file.read_bytes()
    cell.file.write_bytes({"zeroed": bytes(1000), "another run": whole}.get(damage, whole[:1000]))
    if damage == "logged by 0.1.0":
        cell.record_failure(f"{cell.file} is truncated; copy it again, or run it anew with --overwrite")
    told = [fn.status(path).cells[1].reason for path in ("out", fn.collect("out", "all.h5"))]
    told += [fn.load(path).reason.values[1] for path in ("out", "all.h5")]
    assert fn.submit(SPEC, "out").cells == 1
    for words in (*told, caplog.text):
        assert cell.name in words and " away" in words and "with --overwrite" not in words

    cell.file.rename("damaged.h5")
    assert states() == ["done", "missing", "done"]
