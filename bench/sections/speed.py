"""Each kind of work, beside the peers and beside what limits it on this machine."""

from collections.abc import Iterator
from functools import partial

from bench.arithmetic import seconds_an_operation
from bench.bandwidth import read_timer
from bench.effort import Effort
from bench.kinds import Kind, Target, measured
from bench.peers.problem import rows_of
from bench.process import Process
from bench.race import Race
from bench.report import Row, Table, duration, figure, times
from bench.runner import Keys, StepTimer, compiled, timed_run
from bench.starts import from_converging_start
from bench.timing import best_of
from bench.works import COMPLEX_TEACHER, HELD, exact, fixed, network, steps
from fastneuron.spec import load_spec

_BLAS_SIZE = 2000


def _arithmetic(race: Race, keys: Keys) -> Row:
    spec = race.effort.spec(keys)
    operations = 2 * 2 * rows_of(spec) * 2 * spec.data.dim * spec.data.samples
    with Process() as process:
        blas = partial(process.call, seconds_an_operation, 100 if race.effort.quick else _BLAS_SIZE)
        row, best = race.a_step(spec, blas=blas)
    return row | _share(operations / best["fastneuron"], 1 / best["blas"], "GFLOP/s", "BLAS's")


def _memory(race: Race, keys: Keys) -> Row:
    spec = race.effort.spec(keys)
    size = 8 * (2 * spec.data.dim + 1) * spec.data.samples
    row, best = race.a_step(spec, read=read_timer(size, race.effort.seconds / 8))
    return row | _share(size / best["fastneuron"], size / best["read"], "GB/s", "the read bandwidth,")


def _share(speed: float, limit: float, unit: str, name: str) -> Row:
    return {"also": f"{figure(speed / 1e9)} {unit}: {speed / limit:.0%} of {name} {figure(limit / 1e9)}"}


def _whole_run(race: Race, keys: Keys) -> Row:
    return race.whole_run(race.effort.spec(keys))


def _neuron_run(race: Race, keys: Keys) -> Row:
    return _whole_run(race, from_converging_start(race.effort, keys))


def _exact_step(race: Race, keys: Keys) -> Row:
    spec = race.effort.spec(keys)
    row, best = race.a_step(spec)
    pairs = spec.repeats * spec.student.width**2
    return row | {"also": f"{duration(best['fastneuron'] / pairs)} a start, over width²"}


def _exact_step_in_span(race: Race, keys: Keys) -> Row:
    effort, spec = race.effort, race.effort.spec(keys)
    width = spec.student.width
    high, low = (StepTimer(each, effort.seconds) for each in (spec, load_spec(spec, {"data.dim": width})))
    best_of({"high": high, "low": low}, effort.rounds)
    also = f"{times(high.seconds / low.seconds)} the {duration(low.seconds)} at d = {width}"
    return race.row(high.seconds) | {"also": also}


def _screening(race: Race, keys: Keys) -> Row:
    screened = compiled(race.effort.spec(keys))
    full = compiled(load_spec(screened, {"descent.screening": False}))
    timers = {"screened": lambda: timed_run(screened)[0], "full": lambda: timed_run(full)[0]}
    best = best_of(timers, race.effort.rounds)
    also = f"{times(best['screened'] / best['full'])} the {duration(best['full'])} of full passes"
    return race.row(best["screened"]) | {"also": also}


_LONG, _TEACHERS = steps(1e5), ({}, COMPLEX_TEACHER)
KINDS = [
    Kind(
        "arithmetic, a step",
        _arithmetic,
        [fixed(64, 100_000, 32), fixed(256, 32_000, 64), fixed(64, 64_000) | network(128)],
    ),
    Kind("memory, a step", _memory, [fixed(1, 1.6e7), fixed(5, 4e6), fixed(32, 8e5), fixed(200, 128_000)]),
    Kind(
        "network run",
        _whole_run,
        [
            fixed(1, 4e6) | network(4) | _LONG,
            fixed(4, 4e6) | network(8) | _LONG,
            fixed(1, 4e6) | network(4, "complex") | _LONG,
        ],
    ),
    Kind("network run", _whole_run, [fixed(2, 1.6e6) | network(6) | HELD | steps(3e4)], Target(500, 1500)),
    Kind("exact network, a step", _exact_step, [exact(2, 1024) | network(4)]),
    Kind("exact network in its span, a step", _exact_step_in_span, [exact(300, 64) | network(4)]),
    Kind(
        "exact dynamics",
        _whole_run,
        [exact(dim, 10_000) | steps(1e4) | teacher for dim in (1, 5) for teacher in _TEACHERS],
        Target(5, 10),
    ),
    Kind(
        "neuron run",
        _neuron_run,
        [fixed(dim, 4e6) | _LONG | teacher for dim in (1, 5) for teacher in _TEACHERS],
        Target(2000, 3000),
    ),
    Kind(
        "screening",
        _screening,
        [
            # Runs that end soon after their first anchors, or whose lists keep going out of date.
            fixed(1, 4e6, 4) | steps(19),
            fixed(5, 1e6, 4) | steps(15),
            fixed(32, 2e5, 4) | steps(120),
            fixed(3, 3e5, 4) | steps(300) | {"teacher.kind": "complex", "descent.step_size": 1.5},
            fixed(4, 3e5) | network(8) | steps(130),
            fixed(1, 1e6) | network(4, "complex") | steps(100),
        ],
    ),
]


def tables(effort: Effort) -> Iterator[Table]:
    yield Table(
        "Speed",
        (row for _, row in measured(effort, KINDS)),
        "A peer's whole run is extrapolated from its time a step. A step counts as 8·d·n operations for each "
        "real unit, and 16·d·n for each complex one.",
    )
