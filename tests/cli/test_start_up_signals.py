"""A signal at an awkward moment gives one line and the documented status, and never a traceback."""

import ctypes
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import fastneuron as fn
from fastneuron.signals import stop_on_signals
from tests.support.paths import ROOT
from tests.support.signalled import SIGNALLED


def signalled(program, module, numbers, *arguments):
    plan = " ".join([program, module, *(str(int(number)) for number in numbers)])
    done = subprocess.run([sys.executable, "-c", SIGNALLED, plan, *arguments], capture_output=True, text=True)
    return done.returncode, done.stderr


@pytest.mark.parametrize(
    ("module", "number", "status"),
    [
        ("click", signal.SIGINT, 130),
        ("click", signal.SIGTERM, 75),
        ("click", signal.SIGUSR1, 75),
        ("numpy", signal.SIGINT, 130),
        ("numba", signal.SIGTERM, 75),
    ],
)
def test_a_signal_during_an_import(module, number, status):
    ended, said = signalled("fastneuron", module, [number], "run", "real-learns-real")
    assert (ended, said.count("\n"), list(Path().iterdir())) == (status, 1, []), said
    assert said.startswith(f"stopped by {number.name}")


def test_the_installed_command_begins_where_python_m_does():
    project = tomllib.loads(ROOT.joinpath("pyproject.toml").read_text())["project"]
    assert project["scripts"] == {"fastneuron": "fastneuron.__main__:main"}


def test_two_ctrl_cs_during_an_import():
    assert signalled("fastneuron", "click", [signal.SIGINT] * 2, "presets") == (130, "")


def test_a_sweep_is_not_overwritten_after_a_ctrl_c_that_came_during_an_import():
    Path("grid.toml").write_text("sweep.seed = [0]")
    Path("grid/cells").mkdir(parents=True)
    ended, _ = signalled("fastneuron", "numpy", [signal.SIGINT], "run", "grid.toml", "--overwrite")
    assert (ended, list(Path("grid").rglob("*"))) == (130, [Path("grid/cells")])


def test_a_slurm_task_that_is_warned_during_its_imports_asks_to_be_requeued():
    submission = fn.submit({}, "out", dry_run=True).folder
    submission.mkdir(parents=True)
    fn.sweep.grid.run_or_sweep({"sweep": {"seed": [0]}}, (), Path("out")).write(submission / "task-0.json")
    options = "--job=41", "--task=0", "--device=cpu", "--max-requeues=0"
    ended, said = signalled("fastneuron.slurm.task", "click", [signal.SIGUSR1], submission, *options)
    assert ended == 75 and "Not requeued (--max-requeues is 0)" in said, said


class SignalsAsItIsFreed:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)


@pytest.mark.parametrize(
    "drops_errors",
    [SignalsAsItIsFreed, ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGTERM))],
    ids=["a finalizer", "a callback from C"],
)
def test_a_signal_where_python_drops_errors_is_neither_printed_nor_lost(drops_errors, monkeypatch):
    printed, done = [], []
    monkeypatch.setattr(sys, "unraisablehook", printed.append)
    with pytest.raises(fn.Stopped, match="SIGTERM; lost nothing"), stop_on_signals() as stop:  # noqa: SIM117
        with stop.at_once("lost nothing"):
            drops_errors()
            (lambda: done.append(True))()
    assert (printed, done, sys.getprofile(), sys.unraisablehook) == ([], [], None, printed.append)


def test_a_failure_to_save_after_a_signal_is_not_taken_for_the_stop():
    with pytest.raises(OSError, match="full"), stop_on_signals() as stop, stop.at_once(), stop_on_signals():
        signal.raise_signal(signal.SIGTERM)
        raise OSError("the disk is full")
