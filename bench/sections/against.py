"""The same work by this checkout and by another, in turns. It uses only what the first release has."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from bench.calls import Subject, gradient_call
from bench.commands import checkout_in_use, first_and_second_run, run_command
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


def _rows(effort: Effort, other: Path, billion: bool) -> Iterator[Row]:
    with scratch_folder() as folder:
        alike = {"PYTHONPYCACHEPREFIX": str(folder)}  # nothing is written into either checkout
        with Process(alike) as here, Process(alike, other) as there:
            if there.call(checkout_in_use) != other:
                raise BenchFailure(f"{other} holds no fastneuron package")
            for work, timing, rounds in _timings(effort, [here, there], billion):
                best = best_of({side: partial(side.call, timing) for side in (here, there)}, rounds)
                seconds = {"this checkout": duration(best[here]), "the other": duration(best[there])}
                yield {"work": work} | seconds | {"this over the other": times(best[here] / best[there])}


def tables(effort: Effort, other: Path, billion: bool) -> Iterator[Table]:
    yield Table(
        f"Beside {other}", _rows(effort, other, billion), "A ratio under 1 means that this is faster."
    )
