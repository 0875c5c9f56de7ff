"""For the `width` section: every function and command at a usual size, and at ten times it."""

import itertools
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import tomli_w

import fastneuron
from bench.commands import command
from bench.effort import Effort
from bench.report import Table, count, duration, times, verdict
from bench.runner import scratch_folder
from bench.timing import Timer, best_of, seconds_each

GROWTH = 10
RUN = {"data": {"samples": 10_000}, "descent": {"steps": 3000}}
_LEAST_SECONDS = 0.02

Calls = dict[str, Timer]


def growth_table(effort: Effort) -> Table:
    rows = []
    for unit, usual, calls_at in (
        ("starts", 40, _on_a_run),
        ("cells", 12, _on_a_sweep),
        ("samples", 500_000, _on_samples),
        ("dimensions", 20, _on_neurons),
    ):
        usual = max(1, usual // 10) if effort.quick else usual
        with scratch_folder() as first, scratch_folder() as second:
            small, large = calls_at(usual, first), calls_at(GROWTH * usual, second)
            for name in small:
                best = best_of({"usual": small[name], "ten times": large[name]}, min(effort.rounds, 2))
                growth = best["ten times"] / best["usual"]
                rows.append(
                    {"call": f"`{name}`", "size": f"{count(usual)} {unit}"}
                    | {size: duration(seconds) for size, seconds in best.items()}
                    | {"growth": times(growth), "target": verdict(f"at most {GROWTH}×", growth <= GROWTH)}
                )
    presets = duration(command("presets").seconds)
    return Table("Every call, at two sizes", rows, f"`fastneuron presets` has no size, and takes {presets}.")


def _function(call: Callable[[], object]) -> Timer:
    def repeat(calls: int) -> None:
        for _ in range(calls):
            call()

    return partial(seconds_each, repeat, _LEAST_SECONDS)


def _command(*arguments: object) -> Timer:
    return lambda: command(*arguments).seconds


def _on_results(spec: dict[str, object], folder: Path, suffix: str) -> tuple[Path, Path, Calls]:
    """The spec's file, its result, and the calls that a run and a sweep share."""
    source, unused = folder / "spec.toml", (folder / f"{index}{suffix}" for index in itertools.count())
    source.write_text(tomli_w.dumps(spec))
    path, figure = fastneuron.run(source, next(unused), progress=False), folder / "figure.png"
    results = fastneuron.load(path)
    calls = {
        "run()": _function(lambda: fastneuron.run(source, next(unused), progress=False)),
        "load()": _function(lambda: fastneuron.load(path)),
        "status()": _function(lambda: fastneuron.status(path)),
        "fit_rate()": _function(lambda: fastneuron.fit_rate(results)),
        "plot()": _function(lambda: fastneuron.plot(results, figure)),
        "fastneuron run": lambda: command("run", source, "-o", next(unused)).seconds,
        "fastneuron status": _command("status", path),
        "fastneuron rate": _command("rate", path),
        "fastneuron plot": _command("plot", path, "-o", figure),
    }
    return source, path, calls


def _on_a_run(starts: int, folder: Path) -> Calls:
    _, path, calls = _on_results(RUN | {"repeats": starts}, folder, ".h5")
    results = fastneuron.load(path)
    return calls | {"start_fates()": _function(lambda: fastneuron.start_fates(results))}


def _on_a_sweep(cells: int, folder: Path) -> Calls:
    sweep = {"descent.step_size": np.linspace(0.1, 0.2, cells).tolist()}
    source, path, calls = _on_results(RUN | {"repeats": 4, "sweep": sweep}, folder, "")
    results, collected, jobs = fastneuron.load(path), folder / "collected.h5", folder / "jobs"
    return calls | {
        "cells_of()": _function(lambda: list(fastneuron.cells_of(results))),
        "collect()": _function(lambda: fastneuron.collect(path, collected, overwrite=True)),
        "submit(dry_run=True)": _function(lambda: fastneuron.submit(source, jobs, dry_run=True)),
        "fastneuron collect": _command("collect", path, "-o", collected, "--overwrite"),
        "fastneuron submit --dry-run": _command("submit", source, "-o", jobs, "--dry-run"),
    }


def _neurons(dim: int) -> tuple[fastneuron.Neuron, fastneuron.Neuron]:
    student, teacher = np.random.default_rng(0).normal(size=(2, 2 * dim))
    return fastneuron.Neuron(student, phase=0.9), fastneuron.Neuron(teacher, phase=1.2)


def _on_samples(samples: int, folder: Path) -> Calls:
    student, teacher = _neurons(2)
    x = np.random.default_rng(1).normal(size=(samples, 4))
    y = teacher(x)
    fastneuron.sampled_gradient(student, x, y)  # compiles
    np.savez(folder / "samples.npz", x=x, y=y)
    spec = {"repeats": 1, "data": {"file": str(folder / "samples.npz")}, "descent": {"steps": 100}}
    out = folder / "run.h5"
    return {
        "Neuron()(x)": _function(lambda: student(x)),
        "sampled_gradient()": _function(lambda: fastneuron.sampled_gradient(student, x, y)),
        "run() on data.file": _function(lambda: fastneuron.run(spec, out, overwrite=True, progress=False)),
    }


def _on_neurons(dim: int, _: Path) -> Calls:
    student, teacher = _neurons(dim)
    fastneuron.population_gradient(student, teacher)  # compiles
    return {
        "Neuron()": _function(lambda: fastneuron.Neuron(student.weights, phase=0.9)),
        "population_gradient()": _function(lambda: fastneuron.population_gradient(student, teacher)),
    }
