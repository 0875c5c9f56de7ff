"""With the real engine, an unbroken run, a killed and resumed one and an extended one agree bit for bit."""

import itertools
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import fastneuron as fn
from fastneuron.single_run import run_single
from fastneuron.spec import load_spec
from fastneuron.store import read_result
from fastneuron.store.writer import RunWriter
from tests.support.toy_simulation import assert_same_run

COMPLEX = {"teacher.kind": "complex", "descent.decay": 20}
RUNS = {
    "screened": {"data.samples": 200_000},
    "screened, with bias and noise": COMPLEX
    | {"data.samples": 200_000, "data.dim": 2, "data.noise": 0.1, "teacher.bias": True, "student.bias": True},
    "fresh": {"data.mode": "fresh", "data.samples": 32},
    "population": COMPLEX | {"data.mode": "population", "data.dim": 2},
    "network": {"student.kind": "network", "student.width": 3, "data.samples": 100},
}


class Crash(Exception):
    pass


@pytest.fixture(params=RUNS.values(), ids=RUNS)
def spec_of(request):
    def spec_of(steps=2000, repeats=4):
        return load_spec({}, request.param | {"descent.steps": steps, "repeats": repeats})

    return spec_of


def test_broken_and_extended_runs_equal_an_unbroken_one(spec_of, tmp_path, monkeypatch):
    unbroken = run_single(spec_of(), tmp_path / "unbroken.h5").path
    assert len(np.unique(read_result(unbroken)["weights"])) > 100  # the starts do move

    # The first horizon is off the recorded grid and the second is on it.
    for steps, repeats in [(333, 2), (1000, 3), (2000, 4)]:
        run_single(spec_of(steps, repeats), tmp_path / "extended.h5", threads=repeats)
    assert_same_run(tmp_path / "extended.h5", unbroken)

    # Small batches, of which every third is lost after its rows were written.
    monkeypatch.setattr("fastneuron.engine.simulation._BUFFER_VALUES", 400)
    for name in ("FIRST_COMMIT_SECONDS", "SLOWEST_COMMIT_SECONDS"):
        monkeypatch.setattr(f"fastneuron.single_run.{name}", 0)
    commit, fatal = RunWriter.commit, itertools.cycle([False, False, True])

    def commit_or_crash(*arguments):
        if next(fatal):
            raise Crash
        commit(*arguments)

    monkeypatch.setattr(RunWriter, "commit", commit_or_crash)
    crashes = 0
    while fn.status(tmp_path / "broken.h5").state != "done":
        try:
            run_single(spec_of(), tmp_path / "broken.h5")
        except Crash:
            crashes += 1
    assert crashes >= 2
    assert_same_run(tmp_path / "broken.h5", unbroken)


def test_the_command_stops_on_each_signal_and_goes_on_as_if_unbroken(tmp_path):
    keys = COMPLEX | {"data.samples": 200_000, "data.noise": 0.1, "repeats": 1, "record.every": 1000}
    keys |= {"student.weights": [0.8, 0.5], "student.phase": 0.9, "teacher.weights": [1, 0]}
    spec_file, path = tmp_path / "long.toml", tmp_path / "long.h5"
    spec_file.write_text(load_spec({}, keys | {"descent.steps": 10**8}).to_toml())
    # Shorter slices and commits than a user's, so that each signal need not wait for seconds.
    program = (
        "from fastneuron import cli, single_run; from fastneuron.engine import pool;"
        "pool.SLICE_SECONDS = single_run.FIRST_COMMIT_SECONDS = 0.05; cli.main()"
    )
    command = [sys.executable, "-c", program, "run", spec_file, "-o", path, "--threads", "1"]
    endings = {signal.SIGTERM: 75, signal.SIGKILL: -signal.SIGKILL, signal.SIGUSR1: 75, signal.SIGINT: 130}
    for number, status in endings.items():
        before = fn.status(path).progress
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
            try:
                while fn.status(path).progress == before and run.poll() is None:
                    time.sleep(0.02)
                run.send_signal(number)
                printed, messages = run.communicate(timeout=60)
            finally:
                run.kill()
        assert (run.returncode, printed) == (status, ""), messages
        assert number == signal.SIGKILL or f"stopped by {number.name}; {path} is saved" in messages
        assert fn.status(path).state == "interrupted"

    broken = read_result(path)
    rows = broken["rows_done"][0]
    spec = load_spec({}, keys | {"descent.steps": int(broken["step"][rows - 1])})
    unbroken = read_result(run_single(spec, tmp_path / "unbroken.h5").path)
    for name in ("weights", "phase", "train_loss", "population_loss"):
        np.testing.assert_array_equal(broken[name][:, :rows], unbroken[name])
