"""Sweeps through a real Slurm. With FASTNEURON_REQUIRE_SLURM=1 its absence is a failure, not a skip."""

import os
import subprocess
import time

import pytest
from slurm_cluster import MAX_ARRAY_SIZE, Unavailable, one_node_cluster, wait_until

import fastneuron as fn
from fastneuron.slurm.script import _directive
from fastneuron.store import read_result
from fastneuron.sweep.folder import Sweep

# Full passes from one start that goes on moving, so that the long cell lasts seconds.
BASE = {
    "teacher": {"weights": [1, 0]},
    "student": {"weights": [0.8, 0.5], "phase": 0.9},
    "data": {"samples": 1e5, "noise": 0.1},
    "descent": {"screening": False},
}


@pytest.fixture(scope="module")
def cluster():
    try:
        with one_node_cluster() as running:
            yield running
    except Unavailable as reason:
        (pytest.fail if os.environ.get("FASTNEURON_REQUIRE_SLURM") == "1" else pytest.skip)(str(reason))


@pytest.fixture
def slurm(cluster, monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(("SLURM_", "SBATCH_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", f"{cluster.programs}:{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    yield cluster
    cluster.empty_queue()


def sweep_of(steps):
    return BASE | {"sweep": {"descent.steps": steps}}


def steps_that_last(seconds):
    """On one core of this machine, so that a signal finds the cell mid-run however fast that is."""
    fn.run(BASE, "trial.h5", overrides={"descent.steps": 1}, threads=1)  # loads the kernels
    began = time.process_time()
    fn.run(BASE, "trial.h5", overrides={"descent.steps": 5000}, threads=1)
    return round(5000 * seconds / (time.process_time() - began))


def under_way(cell):
    return cell.file.exists() and fn.status(cell.file).state == "running"


def test_a_signalled_and_requeued_sweep_equals_a_local_one(slurm, tmp_path):
    steps = [steps_that_last(3), 1, 2, 3]
    spec, folder = sweep_of(steps), tmp_path / """it's "50%a" $HOME #1"""
    local = Sweep.read(fn.run(spec, "local"))
    first = fn.submit(spec, folder, overwrite=True, time="10", mem="1G", setup=["echo set up in $PWD"])
    assert (first.cells, first.tasks) == (4, MAX_ARRAY_SIZE)
    cells, task = Sweep.read(folder).cells, f"{first.job_id}_0"

    wait_until(lambda: under_way(cells[0]))
    slurm.call("scancel", "--batch", "--signal=USR1", task)
    wait_until(lambda: slurm.queue() == {task: "PENDING"})
    saved = fn.status(cells[0].file)
    assert saved.state == "interrupted" and saved.progress > 0

    assert fn.submit(spec, folder).cells == 0  # the rest is in the queue
    with pytest.raises(fn.FastneuronError, match=f"scancel {first.job_id}"):
        fn.submit(spec, folder, overwrite=True)
    inode = cells[0].file.stat().st_ino
    slurm.call("scontrol", "update", f"jobid={task}", "StartTime=now")  # Slurm would hold it for two minutes
    wait_until(lambda: not slurm.queue())

    log = (first.folder / "task-0.log").read_text()
    assert log.count(f"set up in {tmp_path}") == 2 and "attempt 2" in log, log
    assert cells[0].file.stat().st_ino == inode  # resumed, though submitted with overwrite
    assert fn.status(folder).state == "done"
    for here, there in zip(local.cells, cells, strict=True):
        expected, found = read_result(here.file), read_result(there.file)
        assert found.attrs["spec"] == expected.attrs["spec"]
        assert {name: array.tobytes() for name, array in found.arrays.items()} == {
            name: array.tobytes() for name, array in expected.arrays.items()
        }
    assert fn.submit(sweep_of([*steps, 4]), folder, sbatch=["--hold"]).cells == 1


def test_cancelling_and_the_last_requeue_both_end_the_task_with_progress_saved(slurm):
    spec = BASE | {"descent": {"screening": False, "steps": 1e9}}
    jobs = [fn.submit(spec, "cancelled"), fn.submit(spec, "capped", max_requeues=0)]
    cells = [Sweep.read(name).cells[0] for name in ("cancelled", "capped")]
    wait_until(lambda: all(map(under_way, cells)))
    slurm.call("scancel", jobs[0].job_id)
    slurm.call("scancel", "--batch", "--signal=USR1", jobs[1].job_id)
    wait_until(lambda: not slurm.queue())
    for job, cell, words in zip(jobs, cells, ("Stopped by SIGTERM", "Not requeued"), strict=True):
        assert words in (job.folder / "task-0.log").read_text()
        assert fn.status(cell.folder).state == "interrupted"


def test_a_job_that_slurm_refuses_loses_nothing(slurm, tmp_path):
    spec = sweep_of([1])
    with pytest.raises(fn.FastneuronError, match="invalid partition"):
        fn.submit(spec, "out", partition="nowhere")
    assert not list(tmp_path.glob("out/slurm/*"))
    kept = Sweep.read("out").cells[0].file
    kept.parent.mkdir()
    kept.write_text("a result")
    with pytest.raises(fn.FastneuronError, match="invalid partition"):
        fn.submit(spec, "out", partition="nowhere", overwrite=True)
    assert kept.read_text() == "a result"


def test_options_outrank_the_environment(slurm, monkeypatch):
    monkeypatch.setenv("SBATCH_TIMELIMIT", "5")
    job = fn.submit(sweep_of([1]), "out", time="1:00:00", sbatch="--hold").job_id
    assert slurm.call("squeue", "-h", "-j", job, "-o", "%l") == "1:00:00"


def test_slurm_reads_back_the_text_of_a_directive(slurm):
    text = """a b "c" 'd' $e `f` \\g #h é"""
    script = f"#!/bin/sh\n{_directive(f'--comment={text}')}\ntrue\n"
    subprocess.run(["sbatch", "--hold"], input=script, text=True, check=True)
    assert slurm.call("squeue", "-h", "-o", "%k") == text
