"""The calls and commands, on a small and a large input."""

from collections.abc import Iterator

from bench.calls import Subject
from bench.effort import Effort
from bench.report import Row, Table, count, duration, megabytes
from bench.runner import Keys, compiled, scratch_folder
from bench.works import ADAM, BIAS, cells, described, exact, fixed, steps

_FITTED = steps(3000) | {"record.per_decade": 20}
_MOST_CELLS_TWICE = 1000  # a larger sweep is run by the command alone

# The calls, then the inputs from small to large.
SUBJECTS: dict[str, tuple[list[str], list[Keys]]] = {
    "starts": (["run", "rate", "plot"], [exact(1, starts) | _FITTED for starts in (100, 100_000)]),
    "cells": (
        ["run", "status", "collect", "rate"],
        [exact(1, 1) | _FITTED | cells(n) for n in (100, 10_000)],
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
    seeds = keys.get("sweep.seed")
    return f"{count(len(seeds))} seeds of {described(_one_cell(keys))}" if seeds else described(keys)


def _one_cell(keys: Keys) -> Keys:
    return {key: value for key, value in keys.items() if key != "sweep.seed"}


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
                    done = subject.as_command(call)
                    # The small input goes twice, since a first call imports what it needs.
                    rounds = 2 if keys is inputs[0] else 1
                    once = call == "run" and len(keys.get("sweep.seed", ())) > _MOST_CELLS_TWICE
                    seconds = [subject.in_python(call) for _ in range(0 if once else rounds)]
                    yield {
                        "work": work,
                        "in Python": duration(min(seconds)) if seconds else "",
                        "command": duration(done.seconds),
                        "its peak memory": megabytes(done.peak_bytes),
                    }


def tables(effort: Effort) -> Iterator[Table]:
    yield Table("Calls and commands", _rows(effort), "Each command is timed once.")
