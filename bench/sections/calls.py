"""The calls and commands, on a small and a large input."""

from collections.abc import Iterator

from bench.calls import BY_START, FITTED, GOING_ON, IN_PYTHON_ONLY, INSIDE, SMALL_CELL, Subject
from bench.effort import Effort
from bench.report import Row, Table, count, duration, megabytes
from bench.runner import Keys, compiled, scratch_folder
from bench.works import ADAM, BIAS, COMPLEX_TEACHER, cells, described, exact, fixed, network, steps

_SHORT_SECONDS = 3
_ACROSS = ["scaling of time", "scaling of floor", "scaling with figure", *BY_START]
_BRIEF = steps(100) | {"data.batch": 16, "record.per_decade": 5}
_DIMS = {"sweep.data.dim": [1, 2, 4, 8]} | COMPLEX_TEACHER | FITTED | {"data.mode": "population"}

# The calls, then the inputs from small to large.
SUBJECTS: dict[str, tuple[list[str], list[Keys]]] = {
    "starts": (["run", "rate", "plot"], [exact(1, starts) | FITTED for starts in (100, 100_000)]),
    "cells": (["run", "status", "collect", "rate"], [SMALL_CELL | cells(100), SMALL_CELL | cells(1000)]),
    "many cells": (["status", "collect", "rate"], [SMALL_CELL | cells(10_000)]),
    "across cells": (
        _ACROSS,
        [_DIMS | {"repeats": 64}, _DIMS | {"repeats": 25_000}, _DIMS | {"repeats": 4} | cells(250)],
    ),
    "inside a result": (
        [*GOING_ON, *INSIDE],
        [
            fixed(2, 1e4, 8) | network(4) | _BRIEF,
            fixed(1000, 2e4, 100) | network(8) | _BRIEF,
            fixed(1, 1e7, 100_000) | _BRIEF,
        ],
    ),
    "loss along lines": (
        ["run"],
        [fixed(dim, 10_000, starts) | BIAS | steps(1000) for dim, starts in ((1, 4), (20, 100))],
    ),
    "Adam, screened": (["run"], [fixed(2, samples, 4) | ADAM | steps(1e4) for samples in (1e4, 2e6)]),
    "mini-batches": (
        ["run"],
        [fixed(3, n, 8) | {"data.batch": 256} | steps(number) for n, number in ((1e4, 1000), (1e7, 5e4))],
    ),
}


def _name(keys: Keys) -> str:
    lists = {"sweep.data.dim": "values of d", "sweep.seed": "seeds"}
    sizes = " × ".join(f"{count(len(keys[key]))} {name}" for key, name in lists.items() if key in keys)
    return f"{sizes} of {described(_one_cell(keys))}" if sizes else described(keys)


def _one_cell(keys: Keys) -> Keys:
    return {key: value for key, value in keys.items() if not key.startswith("sweep.")}


def _rows(effort: Effort) -> Iterator[Row]:
    for kind, (calls, inputs) in SUBJECTS.items():
        for keys in inputs[: 1 if effort.quick else None]:
            works = {call: f"{call}, {kind}: {_name(keys)}" for call in calls[-1 if effort.quick else 0 :]}
            if not (works := {call: work for call, work in works.items() if effort.wants(work)}):
                continue
            compiled(effort.spec(_one_cell(keys)))
            with scratch_folder() as folder:
                subject = Subject(effort.keys(keys), folder)
                for call, work in works.items():
                    done = None if call in IN_PYTHON_ONLY else subject.as_command(call)
                    # A first call imports what it needs, so a short one goes again.
                    seconds = subject.in_python(call)
                    seconds = min(seconds, subject.in_python(call)) if seconds < _SHORT_SECONDS else seconds
                    yield {
                        "work": work,
                        "in Python": duration(seconds),
                        "command": duration(done.seconds) if done else "",
                        "its peak memory": megabytes(done.peak_bytes) if done else "",
                    }


def tables(effort: Effort) -> Iterator[Table]:
    yield Table("Calls and commands", _rows(effort), "Each command is timed once.")
