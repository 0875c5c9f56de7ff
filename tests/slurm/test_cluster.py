"""Sweeps through a real Slurm. With FASTNEURON_REQUIRE_SLURM=1 its absence is a failure, not a skip."""

import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import fastneuron as fn
from fastneuron.slurm.script import _directive
from fastneuron.store import read_result
from fastneuron.store.lock import writer_lock
from fastneuron.sweep.folder import Sweep
from tests.support.slurm_cluster import (
    LOOPBACK_MPI,
    MAX_ARRAY_SIZE,
    NODES,
    Unavailable,
    two_node_cluster,
    wait_until,
)

pytestmark = pytest.mark.slow

# Full passes from one start that goes on moving, so that a long cell outlasts the test.
BASE = {
    "teacher": {"weights": [1, 0]},
    "student": {"weights": [0.8, 0.5], "phase": 0.9},
    "data": {"samples": 1e5, "noise": 0.1},
    "descent": {"screening": False},
    "record": {"every": 100},
}


@pytest.fixture(scope="module")
def cluster():
    try:
        with two_node_cluster() as running:
            yield running
    except Unavailable as reason:
        (pytest.fail if os.environ.get("FASTNEURON_REQUIRE_SLURM") == "1" else pytest.skip)(str(reason))


@pytest.fixture
def slurm(cluster, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("SLURM_", "SBATCH_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", f"{cluster.programs}:{os.environ['PATH']}")
    yield cluster
    cluster.empty_queue()


def sweep_of(steps):
    return BASE | {"sweep": {"descent.steps": steps}}


def rows_done(cell):
    return read_result(cell.file)["rows_done"][0] if cell.file.exists() else 0


def states(folder):
    return [cell.state for cell in fn.status(folder).cells]


def test_srun_reaches_both_nodes(slurm):
    assert sorted(slurm.call("srun", "--nodes=2", "hostname").split()) == list(NODES)


def test_a_task_requeued_to_another_node_and_cancelled_there_equals_a_local_run(slurm, tmp_path):
    spec, folder = sweep_of([10**7, 100]), tmp_path / """it's "50%a" $HOME #1"""
    options = {"time": "10", "mem": "1G", "setup": ["echo set up in $PWD"], "sbatch": ["--quiet", "-w node1"]}
    first = fn.submit(spec, folder, overwrite=True, **options)
    (long, short), task = Sweep.read(folder).cells, f"{first.job_id}_0"

    wait_until(lambda: rows_done(long))
    assert states(folder)[0] == "running"
    slurm.call("scancel", "--batch", "--signal=USR1", task)
    wait_until(lambda: slurm.queue() == {task: "PENDING"})
    requeued_at, saved, inode = time.time(), rows_done(long), long.file.stat().st_ino
    assert states(folder) == ["queued", "done"]
    assert fn.submit(spec, folder).cells == 0
    with pytest.raises(fn.FastneuronError, match=f"scancel {first.job_id}"):
        fn.submit(spec, folder, overwrite=True)

    # Slurm would hold it for two minutes. It rejects a start in the second in which the last attempt ended.
    wait_until(lambda: time.time() > int(requeued_at) + 1)
    slurm.call("scontrol", "update", f"jobid={task}", "StartTime=now", "ReqNodeList=node2")
    wait_until(lambda: rows_done(long) > saved)
    slurm.call("scancel", first.job_id)
    wait_until(lambda: not slurm.queue())

    log = (first.folder / "task-0.log").read_text()
    assert log.count(f"set up in {tmp_path}") == 2, log
    assert "node2 (attempt 2)" in log and "Stopped by SIGTERM" in log, log
    assert long.file.stat().st_ino == inode  # resumed, though submitted with overwrite
    assert states(folder) == ["interrupted", "done"]
    local = read_result(fn.run(BASE, "local.h5", overrides={"descent.steps": 100 * saved}))
    for cell, rows in ((long, saved + 1), (short, 2)):  # the last of the long cell's is from after the break
        found = read_result(cell.file)
        for name in ("weights", "phase", "train_loss"):
            np.testing.assert_array_equal(found[name][:, :rows], local[name][:, :rows])


def test_a_cell_on_two_nodes_is_requeued_and_cancelled_and_equals_a_local_run(slurm, monkeypatch):
    # MPICH's default, UCX, has addresses too long for Slurm's pmi2, and may then hang as it starts.
    for name, value in (LOOPBACK_MPI | {"MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp"}).items():
        monkeypatch.setenv(name, value)
    spec = BASE | {"repeats": 1, "data": {"samples": 3e5, "noise": 0.1}, "record": {"every": 20}}
    options = {"nodes": 2, "cpus": 1, "srun": "--mpi=pmi2", "setup": 'echo "on $SLURM_JOB_NODELIST"'}
    job = fn.submit(spec, "out", overrides={"descent.steps": 10**7}, **options)
    (cell,), task, log = Sweep.read("out").cells, f"{job.job_id}_0", job.folder / "task-0.log"

    wait_until(lambda: rows_done(cell) or not slurm.queue())
    slurm.call("scancel", "--signal=USR1", task)  # to the ranks, as at the time limit
    wait_until(lambda: slurm.queue() in ({task: "PENDING"}, {}))
    assert slurm.queue(), log.read_text()
    requeued_at, saved = time.time(), rows_done(cell)
    wait_until(lambda: time.time() > int(requeued_at) + 1)
    slurm.call("scontrol", "update", f"jobid={task}", "StartTime=now")
    wait_until(lambda: rows_done(cell) > saved)
    slurm.call("scancel", job.job_id)
    wait_until(lambda: not slurm.queue())

    for text in ("on node[1-2]", "begins on", "with progress saved"):
        assert log.read_text().count(text) == 2, log.read_text()
    found, rows = read_result(cell.file), int(rows_done(cell))
    local = read_result(fn.run(spec, "local.h5", overrides={"descent.steps": 20 * (saved + 1)}))
    assert rows > saved
    for name in ("weights", "phase", "train_loss"):
        np.testing.assert_array_equal(found[name][:, : saved + 1], local[name][:, : saved + 1])


def told_by_ranks(slurm, monkeypatch, words, **options):
    """Submit a job on two nodes whose ranks only echo these words, and give the lines of its log."""
    stand_in = Path("python").resolve()
    stand_in.write_text(f"#!/bin/sh\necho {words}\n")
    stand_in.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(stand_in))
    log = fn.submit(sweep_of([1]), "out", nodes=2, **options).folder / "task-0.log"
    wait_until(lambda: not slurm.queue())
    return sorted(log.read_text().splitlines())


@pytest.mark.parametrize("by_site", [False, True])
def test_the_set_up_reaches_the_ranks_of_a_job_that_exports_nothing(slurm, monkeypatch, by_site):
    monkeypatch.setenv("AT_HOME", "leaked")
    if by_site:
        monkeypatch.setenv("SBATCH_EXPORT", "NONE")
    setup = f"export MODULE=loaded PATH={slurm.programs}:$PATH"  # the test cluster's srun is on that path
    options = {"setup": setup, "sbatch": [] if by_site else ["--export=NONE"]}
    assert told_by_ranks(slurm, monkeypatch, "$MODULE $AT_HOME", **options) == ["loaded"] * 2


@pytest.mark.parametrize(("job", "told"), [({"SLURM_JOB_ID": "999"}, "binding:"), ({}, "binding: none none")])
def test_only_the_bindings_of_a_submitting_job_are_withheld(slurm, monkeypatch, job, told):
    """This cluster binds nothing, so the variables are set here, and the script says what its srun gets."""
    for name, value in (job | {"SLURM_CPU_BIND": "none", "SLURM_MEM_BIND": "none"}).items():
        monkeypatch.setenv(name, value)
    lines = told_by_ranks(slurm, monkeypatch, "rank", setup="echo binding: $SLURM_CPU_BIND $SLURM_MEM_BIND")
    assert lines[:3] == [told, "rank", "rank"]


@pytest.mark.parametrize(
    ("passed", "ranks"),
    [
        (["--gres=gpu:2"], 4),
        (["--gpus-per-node=2"], 4),
        (["--gpus=3"], 3),
        (["--gpus=3", "--gpus-per-task=1"], 3),
    ],
)
def test_each_gpu_that_is_passed_on_has_one_rank(slurm, monkeypatch, passed, ranks):
    words = "$SLURMD_NODENAME $SLURM_LOCALID $CUDA_VISIBLE_DEVICES"
    lines = [line.split() for line in told_by_ranks(slurm, monkeypatch, words, device="cuda", sbatch=passed)]
    taken = {(node, (seen := gpus.split(","))[int(rank) % len(seen)]) for node, rank, gpus in lines}
    assert len(lines) == len(taken) == ranks, lines


def test_tasks_of_srun_are_independent_and_are_told_of_mpi_only_if_they_meet_another(slurm):
    code = """
import os, fastneuron as fn
keys = {"data.mode": "population", "descent.steps": 5, "seed": int(os.environ["SLURM_PROCID"])}
print(fn.run(keys, f"{keys['seed']}.h5"))
try:
    fn.run(keys, "held.h5")
except fn.FastneuronError as error:
    print("add --mpi" in str(error))
"""
    with writer_lock(Path("held.h5")):
        said = slurm.call("srun", "--ntasks=2", sys.executable, "-c", code)
    assert sorted(said.split()) == ["0.h5", "1.h5", "True", "True"]


def test_only_cells_that_are_not_in_the_queue_are_submitted(slurm):
    first = fn.submit(sweep_of([1, 2, 3, 4]), "out", sbatch="--hold")
    assert (first.cells, first.tasks) == (4, MAX_ARRAY_SIZE)
    slurm.call("scancel", f"{first.job_id}_1")
    os.chown(first.folder / "job-id", 54321, -1)  # as where a file server maps its users
    assert states("out") == ["queued", "queued", "missing", "queued"]
    assert fn.submit(sweep_of([1, 2, 3, 4, 5]), "out", sbatch="--hold").cells == 2


@pytest.mark.parametrize(
    ("options", "facts"),
    [
        ({"gpus": 1, "sbatch": ["--gres=lscratch:10"]}, ["gpu:1", "lscratch:10"]),
        ({"device": "cuda", "sbatch": ["--gres lscratch:10"]}, ["gpu:1", "lscratch:10"]),
        ({"gpus": 1, "sbatch": ["--cpus-per-gpu=2"]}, ["gpu:1", "CpusPerTres=gres:gpu:2"]),
        ({"device": "cuda", "sbatch": ["--gpus-per-task=1"]}, ["TresPerTask=gres:gpu:1"]),
    ],
)
def test_slurm_takes_all_that_is_asked_of_it(slurm, options, facts):
    job = fn.submit(sweep_of([1]), "out", **options | {"sbatch": [*options["sbatch"], "--hold"]}).job_id
    shown = slurm.call("scontrol", "show", "job", job)
    assert [fact for fact in facts if fact not in shown] == [], shown


def test_a_job_from_within_a_job_knows_its_own_cores_and_memory(slurm, monkeypatch, tmp_path):
    for name in ("SLURM_CPUS_PER_TASK", "SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU"):
        monkeypatch.setenv(name, "1")
    code = (
        "import os; from fastneuron.resources import *; os.sched_getaffinity = lambda _: range(64); "
        "print(available_threads(), available_memory() >> 20)"
    )
    tell = shlex.join([sys.executable, "-c", code])
    asked = {
        "whole": (["--exclusive", "--mem=30"], "2 30"),
        "tasks": (["--ntasks=2", "--mem-per-cpu=20"], "2 40"),
        "gpu": (["--gres=gpu:1", "--cpus-per-gpu=2", "--mem-per-gpu=50"], "2 50"),
    }
    for name, (options, _) in asked.items():
        fn.submit(sweep_of([1]), name, sbatch=options, setup=f"exec {tell} > {name}.txt")
    # The user's own script does inherit the variables.
    slurm.call("sbatch", "-c2", "--mem-per-cpu=30", f"--wrap={tell} > own.txt")
    slurm.call("sbatch", "--mem=70", f"--wrap={tell} > own-node.txt")
    wait_until(lambda: not slurm.queue())
    expected = {name: told for name, (_, told) in asked.items()} | {"own": "2 60", "own-node": "1 70"}
    assert {path.stem: path.read_text().strip() for path in tmp_path.glob("*.txt")} == expected


def test_a_job_that_is_waited_for_keeps_its_record_when_it_fails(slurm, tmp_path):
    with pytest.raises(fn.FastneuronError, match="ended with 1 of 1 cells unfinished"):
        fn.submit(sweep_of([1]), "out", sbatch="--wait", setup="echo no such module; exit 3")
    assert "no such module" in (tmp_path / "out/slurm/1/task-0.log").read_text()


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
