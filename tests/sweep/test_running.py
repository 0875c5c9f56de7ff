"""Sweeps run by worker processes, and laid over a folder that holds an earlier form of them."""

import os
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest

import fastneuron as fn
from fastneuron.spec import load_spec
from fastneuron.store import read_result
from fastneuron.store.lock import writer_lock
from fastneuron.sweep.allotting import allot_cores
from fastneuron.sweep.folder import Sweep
from fastneuron.sweep.grid import run_or_sweep
from fastneuron.sweep.update import fitted_to_folder, install
from fastneuron.sweep.worker import Attempt, WorkerProcess
from tests.support.slurm_cluster import wait_until

TINY = {"repeats": 2, "data": {"samples": 100}, "descent": {"steps": 10}}
ENDLESS = {
    "teacher": {"weights": [1, 0]},
    "student": {"weights": [0.8, 0.5], "phase": 0.9},
    "data": {"mode": "fixed", "samples": 1e5, "noise": 0.1},
    "descent": {"steps": 1e9, "screening": False},
    "sweep": {"seed": [0, 1]},
}


def over(**lists):
    return TINY | {"sweep": lists}


def stamps(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("cells/*.h5")}


def numbers(path):
    result = read_result(path)
    return result.attrs["spec"], {name: array.tobytes() for name, array in result.arrays.items()}


def test_a_sweep_grows_and_its_cells_equal_single_runs(tmp_path):
    out = fn.run(over(seed=[0, 1]), tmp_path / "out", threads=2)
    first = stamps(out)
    fn.run(over(seed=[0, 1, 2]), out, threads=1)
    assert len(stamps(out)) == 3 and first.items() <= stamps(out).items()

    fn.run(over(seed=[0, 1, 2]), out, overrides=["descent.steps=25"], threads=2)
    longer = stamps(out)
    for seed, cell in enumerate(Sweep.read(out).cells):
        alone = fn.run(TINY, tmp_path / f"{seed}.h5", overrides={"seed": seed, "descent.steps": 25})
        assert numbers(cell.file) == numbers(alone)

    fn.run(over(seed=[0, 1, 2]), out)
    assert stamps(out) == longer and fn.status(out).state == "done"


def test_a_failed_cell_is_reported_and_a_locked_one_left_alone(tmp_path):
    sweep = run_or_sweep(over(seed=[0, 1, 2]), (), tmp_path)
    damaged, locked, _ = sweep.cells
    damaged.file.parent.mkdir()
    damaged.file.write_text("not HDF5")
    with writer_lock(locked.file), pytest.raises(fn.FastneuronError, match="2 of 3 cells failed") as failed:
        fn.run(over(seed=[0, 1, 2]), tmp_path, threads=1)
    assert [cell.state for cell in fn.status(tmp_path).cells] == ["failed", "missing", "done"]
    assert "not an HDF5 file" in damaged.failure() and damaged.file.read_text() == "not HDF5"
    assert "again without --overwrite retries them" in str(failed.value)
    assert "away" in damaged.failure() and "with --overwrite" not in str(failed.value)
    damaged.file.unlink()
    fn.run(over(seed=[0, 1, 2]), tmp_path, threads=1)
    assert fn.status(tmp_path).state == "done"


@pytest.fixture
def script(tmp_path):
    """A user's script, with no __main__ guard, in the middle of an endless sweep."""

    def start(threads):
        text = f"import fastneuron\nprint('top')\nfastneuron.run({ENDLESS!r}, 'out', threads={threads})\n"
        (tmp_path / "mine.py").write_text(text)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(psutil.Popen([sys.executable, "mine.py"], cwd=tmp_path, **pipes))
        wait_until(lambda: len(stamps(tmp_path / "out")) == threads)
        return started[0]

    started = []
    yield start
    for process in started:
        if process.poll() is None:
            process.kill()
        process.communicate()


def states(folder):
    return [cell.state for cell in fn.status(folder).cells]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_workers_save_and_end_when_the_sweep_is_stopped_or_killed(script, number, tmp_path):
    process = script(threads=2)
    process.send_signal(number)
    output, errors = process.communicate()  # the workers hold these pipes too
    assert output == "top\n"
    assert ("stopped by SIGINT; 0 of 2 cells" in errors) if number == signal.SIGINT else errors == ""
    assert ("again without --overwrite resumes" in errors) == (number == signal.SIGINT)
    assert states(tmp_path / "out") == ["interrupted", "interrupted"]


def test_a_killed_worker_fails_only_its_cell(script, tmp_path):
    process = script(threads=1)
    os.kill(process.children()[0].pid, signal.SIGKILL)
    wait_until(lambda: states(tmp_path / "out") == ["failed", "running"])
    assert "memory" in fn.status(tmp_path / "out").cells[0].reason


def test_a_worker_plans_within_the_memory_of_each_job_and_stores_none_of_it(tmp_path):
    spec, worker, answers = load_spec(TINY, {"data.test_samples": 10**5}), WorkerProcess(), []
    for memory in (10**6, 10**9):
        worker.start(Attempt(spec, str(tmp_path / "run.h5"), 1, memory, "cpu"))
        while isinstance(answer := worker.receive(), str):
            pass
        answers.append(answer)
    worker.dismiss()
    worker.wait()
    assert "1.0 MB" in answers[0].reason and answers[1].action == "created"
    assert read_result(tmp_path / "run.h5").attrs["spec"] == spec.to_toml()


def lay(folder, spec, *overrides, overwrite=False):
    """Put a sweep into a folder, with a stand-in for each result."""
    sweep = fitted_to_folder(run_or_sweep(spec, overrides, folder), overwrite)
    install(sweep, overwrite)
    (folder / "cells").mkdir(exist_ok=True)
    new = [cell.coordinates for cell in sweep.cells if not cell.file.exists()]
    for cell in sweep.cells:
        cell.file.touch()
    return new


def test_cells_are_kept_when_lists_shrink_or_a_dimension_is_added(tmp_path):
    lay(tmp_path, over(seed=[0, 1]))
    assert lay(tmp_path, over(seed=[2])) == [{"seed": 2}]
    assert lay(tmp_path, over(seed=[1], **{"data.dim": [1, 2]})) == [{"seed": 1, "data.dim": 2}]
    assert lay(tmp_path, over(seed=[0, 1, 2])) == []


def test_another_sweep_is_refused_unless_it_overwrites(tmp_path):
    spec = over(seed=[0], cases=[{"name": "a"}, {"name": "b", "data.dim": 2}])
    lay(tmp_path, spec)
    before = Sweep.read(tmp_path)
    with pytest.raises(fn.BadInput, match=r"data\.noise is 0\.0 there and 1\.0 here"):
        lay(tmp_path, spec, "data.noise=1", "seed=5")
    with pytest.raises(fn.BadInput, match=r"case=b, data\.dim is 2 there and 3 here"):
        lay(tmp_path, over(seed=[0], cases=[{"name": "a"}, {"name": "b", "data.dim": 3}]))
    with writer_lock(before.cells[1].file), pytest.raises(fn.FastneuronError, match="being written"):
        lay(tmp_path, spec, overwrite=True)
    assert Sweep.read(tmp_path) == before and len(stamps(tmp_path)) == 2

    (tmp_path / "cells" / "mine.h5").touch()
    assert len(lay(tmp_path, spec, "data.noise=1", overwrite=True)) == 2
    assert len(stamps(tmp_path)) == 3 and "mine.h5" in stamps(tmp_path)


def test_a_requeued_job_script_does_not_overwrite_its_first_attempt(tmp_path, monkeypatch):
    def cells_begun_anew(job, restarts, *overrides):
        monkeypatch.setenv("SLURM_JOB_ID", job)
        monkeypatch.setenv("SLURM_RESTART_COUNT", restarts)
        return len(lay(tmp_path, over(seed=[0, 1]), *overrides, overwrite=True))

    assert [cells_begun_anew("7", restarts) for restarts in "0012"] == [2, 2, 0, 0]
    assert cells_begun_anew("8", "1") == 2  # its first attempt never got this far
    assert cells_begun_anew("8", "1", "descent.steps=5") == 2


def test_a_sweep_s_samples_may_move_but_not_change(tmp_path):
    def on(name):
        return {"data.file": tmp_path / name, "descent.steps": 2, "repeats": 1, "sweep.seed": [0]}

    for name, label in (("first.npz", 1), ("moved.npz", 1), ("changed.npz", 2)):
        np.savez(tmp_path / name, x=np.eye(2), y=[label, 0])
    out = fn.run(on("first.npz"), tmp_path / "out")
    before = stamps(out)
    fn.run(on("moved.npz"), out)
    with pytest.raises(fn.BadInput, match="not those it was run on"):
        fn.run(on("changed.npz"), out, overrides=["sweep.seed=[0,1]"])
    assert stamps(out) == before and states(out) == ["done"]


def test_a_bad_cell_stops_everything_before_any_write(tmp_path):
    with pytest.raises(fn.BadInput, match=r"data\.dim=2"):
        fn.run(over(**{"data.dim": [1, 2], "teacher.weights": [[1, 0]]}), tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_a_device_that_cannot_run_the_sweep_stops_it_before_any_write(tmp_path):
    with pytest.raises(fn.BadInput):
        fn.run({"data.mode": "population", "sweep.seed": [0, 1]}, tmp_path / "out", device="cuda")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("lists", "cores", "gigabytes", "threads"),
    [
        ({"seed": range(8)}, 4, 64, [1] * 8),
        ({"seed": range(3)}, 8, 64, [2, 3, 3]),
        ({"seed": range(6)}, 4, 64, [2, 2, 1, 1, 1, 1]),
        ({"data.samples": [1, 2, 3, 1e6]}, 4, 64, [3, 1, 1, 1]),
        ({"seed": range(4), "data.samples": [1e8]}, 4, 12, [2] * 4),
        ({"seed": range(4), "data.samples": [1e12]}, 4, 12, [4] * 4),
    ],
)
def test_cores_and_memory_are_shared_out(lists, cores, gigabytes, threads, tmp_path):
    allotments = allot_cores(run_or_sweep(over(**lists), (), tmp_path).cells, cores, gigabytes * 10**9)
    assert [each.threads for each in allotments] == threads
    samples = [each.cell.spec.data.samples for each in allotments]
    assert samples == sorted(samples, reverse=True)
