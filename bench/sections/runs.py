"""Whole runs, with sample generation, recording and the file, beside the peers."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import fastneuron
from bench.effort import Effort
from bench.peers import started_peers
from bench.race import Race
from bench.report import Table, count, duration, times, verdict
from bench.runner import timed_run
from bench.starts import from_converging_start
from fastneuron.spec import Spec, load_spec


class Work(NamedTuple):
    least: int
    aim: int
    settings: dict[str, Any]


_LONG = {"repeats": 1, "data.samples": 4e6, "descent.steps": 1e5}
_COMPLEX = {"teacher.kind": "complex", "descent.decay": 20}
_PAPER = {"repeats": 1000, "data.samples": 7000, "descent.steps": 300}
_EXACT = {"repeats": 10_000, "data.mode": "population", "descent.steps": 10_000}
_FRESH = {"repeats": 1, "data.mode": "fresh"}

WORKS = [
    Work(500, 2000, _LONG),
    Work(300, 1000, _LONG | {"data.dim": 5}),
    *(Work(200, 1000, _LONG | _COMPLEX | {"data.dim": dim}) for dim in (1, 5)),
    *(Work(5, 10, _PAPER | {"teacher.kind": kind}) for kind in ("real", "complex")),
    *(Work(5, 10, _EXACT | teacher | {"data.dim": dim}) for teacher in ({}, _COMPLEX) for dim in (1, 5)),
    *(Work(5, 10, _EXACT | {"data.dim": dim, "descent.steps": 1e5}) for dim in (1, 5)),
    Work(3, 5, _FRESH | {"data.samples": 32, "descent.steps": 1e6}),
    Work(3, 5, _FRESH | {"data.samples": 1e6, "descent.steps": 500}),
]


def tables(effort: Effort) -> Iterator[Table]:
    with started_peers() as peers:
        race = Race(peers, effort)
        rows = [_row(race, work) for work in WORKS]
    yield Table(
        "Whole runs of a complex student",
        rows,
        "A peer's time is its measured time a step, times the steps; it records nothing and is given its "
        "fixed samples. fastneuron's is one whole call.",
    )
    yield race.forms_table()


def _described(spec: Spec) -> str:
    data = spec.data
    assert spec.teacher
    parts = [
        f"{spec.teacher.kind} teacher",
        spec.descent.decay and f"decay {spec.descent.decay:g}",
        f"d = {data.dim}",
        "exact" if data.mode == "population" else f"{count(data.samples)} {data.mode} samples",
        f"{count(spec.descent.steps)} steps",
        spec.repeats > 1 and f"{count(spec.repeats)} starts",
    ]
    return ", ".join(str(part) for part in parts if part)


def _row(race: Race, work: Work) -> dict[str, str]:
    spec = race.effort.sized(load_spec({}, work.settings))
    if spec.repeats == 1:
        spec = from_converging_start(spec)
    converged = 0

    def whole_run() -> float:
        nonlocal converged
        seconds, result = timed_run(spec)
        converged = int((fastneuron.start_fates(result) == "converged").sum())
        return seconds

    own, a_step = race.run(_described(spec), spec, {"fastneuron": whole_run})
    peers = {name: seconds * spec.descent.steps for name, seconds in a_step.items()}
    ratio = min(peers.values()) / own["fastneuron"]
    return {
        "work": _described(spec),
        "converged": f"{converged:,} of {spec.repeats:,}",
        **{name: duration(seconds) for name, seconds in (own | peers).items()},
        "over the fastest peer": times(ratio) if converged else "**void**",
        "target": verdict(f"{work.least:,}×", bool(converged) and ratio >= work.least),
        "aim": verdict(f"{work.aim:,}×", bool(converged) and ratio >= work.aim),
    }
