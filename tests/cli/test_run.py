"""The commands that run specs and report on them, as a user calls them."""

import json
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import numba.core.event
import pytest
from click.testing import CliRunner

import fastneuron as fn
from fastneuron.cli import main
from fastneuron.spec import load_spec

SMALL = ["real-learns-real", "--set", "data.samples=1000"]


def cli(*arguments, status=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_help_has_examples_and_loads_nothing_heavy():
    for name in main.commands:
        assert f"fastneuron {name}" in cli(name, "--help").stdout.partition("Example")[2]
    assert "..." not in cli("--help").stdout.partition("Commands")[2]
    assert version("fastneuron") in cli("--version").stdout
    code = "import sys, fastneuron.cli; print({'numpy', 'pydantic', 'h5py'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_printed_preset_is_that_preset():
    assert "complex-learns-real " in cli("presets").stdout
    Path("mine.toml").write_bytes(cli("presets", "complex-learns-real").stdout_bytes)
    assert load_spec("mine.toml") == load_spec("complex-learns-real")


def test_run_summarises_then_does_nothing_extends_and_refuses():
    summary = cli("run", *SMALL).stdout
    assert all(words in summary for words in ("8 finished", "exponential", "steps/s", "real-learns-real.h5"))
    assert "Nothing to do" in cli("run", *SMALL).stderr
    assert "9 finished" in cli("run", *SMALL, "--set", "repeats=9").stdout
    assert "seed is 0 there and 1 here" in cli("run", *SMALL, "--set", "seed=1", status=2).stderr
    cli("run", *SMALL, "--set", "seed=1", "--overwrite")
    assert (
        cli("status", "real-learns-real.h5").stdout == "real-learns-real.h5: done, 100%; starts: 8 finished\n"
    )


def test_compiling_does_not_count_as_throughput(toy, monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(numba.core.event, "timer", lambda: clock.now)
    monkeypatch.setattr(time, "perf_counter", lambda: clock.now)
    advance = toy.advance

    def compile_and_advance(*arguments):
        with numba.core.event.trigger_event("numba:compile"):
            clock.now += 20
        clock.now += 2
        return advance(*arguments)

    toy.advance = compile_and_advance
    summary = cli("run", "template", "--set", "descent.steps=9", "--set", "repeats=1").stdout
    assert "2.0 s on toy (after 20.0 s of compiling): 5 steps/s" in summary


def test_a_sweep_with_a_failed_cell_from_run_to_collect():
    Path("grid.toml").write_text('data.samples = 100\ndescent.steps = 5\nsweep."data.memory" = ["1GB", 1]')
    result = cli("run", "grid.toml", "--threads", "2", status=1)
    assert "1 created, 1 failed" in result.stdout and "Error: 1 of 2 cells failed" in result.stderr
    listed = cli("status", "grid", "--unfinished").stdout
    assert listed.startswith("failed") and "reason: this run needs" in listed and "log: grid/logs/" in listed
    assert [cell["state"] for cell in json.loads(cli("status", "grid", "--json").stdout)["cells"]] == [
        "done",
        "failed",
    ]
    assert cli("collect", "grid", "-o", "grid.h5").stdout == "grid.h5\n"
    assert fn.load("grid.h5").state.values.tolist() == ["done", "failed"]
    script = cli("submit", "grid.toml", "-o", "grid", "--dry-run").stdout
    assert script.startswith("#!/bin/bash\n") and "--array=0-0\n" in script


def test_a_dict_is_named_by_its_identity():
    spec = {"data": {"samples": 100}, "descent": {"steps": 5}}
    path = fn.run(spec)
    assert path == fn.run(spec, overrides=["descent.steps=6"]) != fn.run(spec, overrides=["seed=1"])
    assert path.suffix == ".h5" and path.is_file()


@pytest.mark.parametrize(
    "arguments",
    [{"spec": 3}, {"out": 3}, {"threads": 1.5}, {"device": "gpu"}, {"overwrite": "no"}, {"overrides": 3}],
)
def test_bad_arguments_of_run(arguments):
    with pytest.raises(fn.BadInput):
        fn.run(**{"spec": {}} | arguments)
