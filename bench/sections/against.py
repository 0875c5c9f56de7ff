"""The same work by this checkout and by another, in turns. It uses only what the first release has."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import fastneuron
from bench.calls import SMALL_CELL, Subject, gradient_call
from bench.commands import checkout_in_use, command, first_and_second_run, run_command
from bench.effort import Effort
from bench.process import Process
from bench.report import Row, Table, duration, times
from bench.runner import BenchFailure, Keys, compiled, creeping, scratch_folder, timed_run
from bench.starts import from_converging_start
from bench.timing import best_of, seconds_each
from bench.works import BILLION, COMPLEX_TEACHER, TINY_RUNS, cells, exact, fixed, fresh, network, steps
from fastneuron.spec import load_spec

Timing = Callable[[], float]  # it is sent to each checkout's process

_RESULT = fixed(1, 10_000, 400) | steps(3000)
_SWEEP = fixed(1, 100) | steps(10) | cells(300)
_MANY_CELLS = SMALL_CELL | cells(10_000)


class Compared(NamedTuple):
    """A work, with its best seconds in this checkout and in the other."""

    work: str
    here: float
    there: float


def _run(keys: Keys) -> float:
    return timed_run(load_spec({}, keys))[0]


def _creeping_run(keys: Keys) -> float:
    return _run({**keys, **creeping(load_spec({}, keys)), "descent.screening": False})


def _compile(keys: Keys) -> None:
    compiled(load_spec({}, keys))


def _command(keys: Keys) -> float:
    return run_command(load_spec({}, keys)).seconds


def _compilation(keys: Keys) -> float:
    return first_and_second_run(load_spec({}, keys))[0]


def _call(call: str, keys: Keys) -> float:
    with scratch_folder() as folder:
        return Subject(keys, folder).in_python(call)


def _make_sweep(keys: Keys, folder: Path) -> None:
    fastneuron.run(keys, folder, progress=False)


def _sweep_command(name: str, folder: Path) -> float:
    options = ["-o", folder.with_suffix(".h5"), "--overwrite"] if name == "collect" else []
    return command(name, folder, *options).seconds


def _gradient(dim: int, samples: int) -> float:
    call = gradient_call(dim, samples)
    call()
    return seconds_each(lambda calls: [call() for _ in range(calls)], 0.05)


RUNS: dict[str, tuple[Callable[[Keys], float], list[Keys]]] = {
    "neuron run": (
        _run,
        [fixed(dim, 4e6) | steps(1e5) | teacher for dim, teacher in ((1, {}), (5, {}), (1, COMPLEX_TEACHER))],
    ),
    "run": (
        _run,
        [
            fixed(1, 4e6, 16) | steps(1e5),
            fixed(1, 7000, 1000) | steps(300),
            fixed(17, 50_000, 4) | steps(500),
            fixed(3, 3e5, 4) | steps(500) | {"teacher.kind": "complex", "data.noise": 0.5},
            fixed(1, 1e6) | network(4) | steps(1000),
            *(exact(dim, 10_000) | steps(1e4) | teacher for dim, teacher in ((1, {}), (5, COMPLEX_TEACHER))),
            exact(1, 1) | steps(1e6),
            exact(2, 100) | network(4) | steps(5000),
            exact(64, 2) | network(16) | steps(5000),
        ],
    ),
    "tiny steps, no screening": (
        _creeping_run,
        [
            fresh(1, 32) | steps(1e6),
            fresh(1, 1e6) | steps(300),
            fresh(17, 1000, 4) | steps(3000),
            fixed(1, 7000) | steps(1e5),
            fixed(1, 4e6) | steps(400),
            fixed(5, 2e6) | steps(300),
            fixed(32, 5e5) | steps(200),
            fixed(5, 2e5, 32) | steps(200),
            fixed(256, 32_000, 64) | steps(15),
            fixed(5, 4e5) | network(32) | steps(100),
            fixed(64, 64_000) | network(128) | steps(15),
        ],
    ),
    "command": (_command, TINY_RUNS[:1]),
    "compilation": (_compilation, TINY_RUNS[:2]),
}
CALLS = {
    "400 starts": (_RESULT, ["status", "rate", "plot"]),
    "300 tiny cells": (_SWEEP, ["run", "status", "collect"]),
}
GRADIENTS = {"sampled_gradient: d = 2, n = 5e5": (2, 500_000), "population_gradient: d = 20": (20, 0)}


def _timings(effort: Effort, sides: list[Process], billion: bool) -> Iterator[tuple[str, Timing, int]]:
    """Each with its name and its number of rounds."""
    rounds = 1 if effort.quick else 3
    for kind, (timing, works) in ({"in 2 GB": (_command, [BILLION])} if billion else RUNS).items():
        for work, keys in effort.chosen(kind, works).items():
            keys = effort.keys(
                from_converging_start(effort, keys) if billion or kind == "neuron run" else keys
            )
            for side in sides:
                side.call(_compile, {**keys, "data.samples": 1e6} if billion else keys)
            yield work, partial(timing, keys), 1 if billion or timing is _compilation else rounds
    if billion:
        return
    calls = {
        f"{call}: {name}": partial(_call, call, effort.keys(keys))
        for name, (keys, names) in CALLS.items()
        for call in names
    } | {work: partial(_gradient, *size) for work, size in GRADIENTS.items()}
    yield from ((work, timing, rounds) for work, timing in calls.items() if effort.wants(work))


@contextmanager
def _sides(other: Path) -> Iterator[list[Process]]:
    """A process for this checkout, and one for the other."""
    with scratch_folder() as folder:
        alike = {"PYTHONPYCACHEPREFIX": str(folder)}  # nothing is written into either checkout
        with Process(alike) as here, Process(alike, other) as there:
            if there.call(checkout_in_use) != other:
                raise BenchFailure(f"{other} holds no fastneuron package")
            yield [here, there]


def _runs_and_calls(effort: Effort, other: Path, billion: bool) -> Iterator[Compared]:
    with _sides(other) as sides:
        for work, timing, rounds in _timings(effort, sides, billion):
            yield Compared(
                work, *best_of({side: partial(side.call, timing) for side in sides}, rounds).values()
            )


def sweep_commands(effort: Effort, other: Path) -> Iterator[Compared]:
    """`status`, `collect` and `rate` as whole commands, on 10,000 cells that each checkout has run itself."""
    works = {name: f"{name} command: 10,000 cells" for name in ("status", "collect", "rate")}
    if not (works := {name: work for name, work in works.items() if effort.wants(work)}):
        return
    with _sides(other) as sides, scratch_folder() as scratch:
        folders = dict(zip(sides, (scratch / "here", scratch / "there"), strict=True))
        for side, folder in folders.items():
            side.call(_make_sweep, effort.keys(_MANY_CELLS), folder)
        for name, work in works.items():
            timers = {side: partial(side.call, _sweep_command, name, folders[side]) for side in sides}
            yield Compared(work, *best_of(timers, effort.rounds).values())


def _rows(effort: Effort, other: Path, billion: bool) -> Iterator[Row]:
    of_sweep = () if billion else sweep_commands(effort, other)
    for work, here, there in chain(_runs_and_calls(effort, other, billion), of_sweep):
        seconds = {"this checkout": duration(here), "the other": duration(there)}
        yield {"work": work} | seconds | {"this over the other": times(here / there)}


def tables(effort: Effort, other: Path, billion: bool) -> Iterator[Table]:
    yield Table(
        f"Beside {other}", _rows(effort, other, billion), "A ratio under 1 means that this is faster."
    )
