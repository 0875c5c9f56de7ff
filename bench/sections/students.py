"""Each kind of student, data and optimizer, beside the peers."""

from collections.abc import Iterator

from bench.effort import Effort
from bench.race import started_race
from bench.report import Row, Table
from bench.starts import from_converging_start
from bench.works import ADAM, HELD, batches, exact, fixed, fresh, network, network_teacher, steps

_WIDE_COMPLEX = network(4, "complex") | {"teacher.kind": "complex"}
STEPS = {
    "learned outputs": [fixed(3, 200_000) | _WIDE_COMPLEX],
    "held outputs": [fixed(1, 200_000, 8) | _WIDE_COMPLEX | HELD, exact(1, 400) | _WIDE_COMPLEX | HELD],
    "Xu and Du": [exact(3, 256) | network(3) | HELD],
    "network teacher": [
        exact(16, 2) | network(64) | network_teacher(4),
        exact(3, 256) | network(3, "complex") | network_teacher(2, "complex"),
        fixed(16, 64_000) | network(16, "complex") | network_teacher(4, "complex"),
    ],
    "mini-batches": [batches(2, 32, 16, 102_400)],
    "fresh samples": [fresh(1, 32), fresh(1, 1e6)],
}
RUNS = {"screened": [fixed(1, 4e6) | ADAM | steps(1e4) | {"teacher.kind": "complex"}]}


def _rows(effort: Effort) -> Iterator[Row]:
    with started_race(effort) as race:
        for kind, works in STEPS.items():
            for work, keys in effort.chosen(f"{kind}, a step", works).items():
                yield {"work": work} | race.a_step(effort.spec(keys))[0] | {"also": ""}
        for kind, works in RUNS.items():
            for work, keys in effort.chosen(f"{kind}, a run", works).items():
                yield {"work": work} | race.whole_run(effort.spec(from_converging_start(effort, keys)))


def tables(effort: Effort) -> Iterator[Table]:
    yield Table(
        "Students, data and optimizers",
        _rows(effort),
        "The peers are handed their mini-batches' indices, and so are spared the shuffling.",
    )
