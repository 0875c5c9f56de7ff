"""A step on fresh samples or on a mini-batch, beside the peers."""

from collections.abc import Iterator

from bench.effort import Effort
from bench.kinds import Kind, Target, measured
from bench.race import Race
from bench.report import Row, Table, count, duration
from bench.runner import Keys, StepTimer
from bench.timing import best_of
from bench.works import REAL, batches, fresh, network, network_teacher
from fastneuron.spec import load_spec

_REDUCED_DIMS = (10, 1e3, 1e5, 1e9)


def _step(race: Race, keys: Keys) -> Row:
    return race.a_step(race.effort.spec(keys))[0]


def _reduced_step(race: Race, keys: Keys) -> Row:
    effort = race.effort
    specs = {dim: load_spec({}, {**effort.keys(keys), "data.dim": dim}) for dim in _REDUCED_DIMS}
    timers = {dim: StepTimer(spec, effort.seconds) for dim, spec in specs.items()}
    best_of(timers, effort.rounds)
    flat = ", ".join(f"{duration(timer.seconds)} at d = {count(dim)}" for dim, timer in timers.items())
    return _step(race, keys) | {"also": flat}


_PAIR, _REDUCED = network(2) | network_teacher(2), {"data.reduced": True}
KINDS = [
    Kind(
        "fresh samples, a step",
        _step,
        [
            fresh(300, 1) | network(2),
            fresh(40, 1, 8) | network(3),
            fresh(700, 4) | network(5),
            fresh(10, 1) | REAL,
            fresh(10, 1, 64),
            fresh(1000, 1, 64) | network(16),
            fresh(100, 16, 8) | network(4, "complex"),
            fresh(10, 128, 64) | network(16),
            fresh(1000, 128),
            fresh(1000, 128, 16) | network(16),
        ],
        Target(2, 5),
        compiles_first=True,
    ),
    Kind(
        "mini-batches, a step",
        _step,
        [
            batches(150, 1) | network(2),
            batches(100, 16, 4) | network(8),
            batches(400, 128) | network(16),
            batches(10, 1),
            batches(10, 1, 64) | network(16),
            batches(1000, 1, 64) | REAL,
            batches(1000, 4, 8) | network(16, "complex"),
            batches(30, 32, 16) | network(4, "complex"),
            batches(10, 128) | REAL,
            batches(1000, 128, 64) | network(16),
        ],
        Target(2, 5),
        compiles_first=True,
    ),
    Kind(
        "large mini-batches, a step",
        _step,
        [
            batches(2, 1024, 16, 102_400),
            batches(10, 1024, 1, 102_400) | network(4),
            batches(300, 1024, 4) | network(8),
        ],
        Target(4, 8),
        compiles_first=True,
    ),
    Kind(
        "reduced, a step",
        _reduced_step,
        [fresh(1e5, 1) | _REDUCED, fresh(1e5, 1) | _PAIR | _REDUCED, fresh(1e5, 1, 16) | _PAIR | _REDUCED],
        Target(3000, 20_000),
    ),
]


def tables(effort: Effort) -> Iterator[Table]:
    yield Table(
        "Online descent",
        (row for _, row in measured(effort, KINDS)),
        "The peers are spared the shuffle and the loss. Beside a reduced run they make the full simulation, "
        "in which each start draws its own samples.",
    )
