"""The exact dynamics of erf and tanh networks, beside the peers."""

from collections.abc import Iterator

from bench.effort import Effort
from bench.race import started_race
from bench.report import Row, Table
from bench.works import exact, network, network_teacher

# No start's norm is much above the teacher's. That suits the peers, whose series all have one length.
_SIZES = [
    exact(2, 1) | network(4) | network_teacher(2) | {"student.init_scale": 0.2},
    exact(2, 1024) | network(4) | network_teacher(2) | {"student.init_scale": 0.2},
    exact(32, 16) | network(64) | network_teacher(8) | {"student.init_scale": 0.1},
]
WORKS = [
    size | {"student.activation": name, "teacher.activation": name}
    for name in ("erf", "tanh")
    for size in _SIZES
]


def _rows(effort: Effort) -> Iterator[Row]:
    with started_race(effort) as race:
        for work, keys in effort.chosen("a step", WORKS).items():
            yield {"work": work} | race.a_step(effort.spec(keys))[0]


def tables(effort: Effort) -> Iterator[Table]:
    yield Table(
        "The exact loss of other activations",
        _rows(effort),
        "The peers have erf's closed form, and for tanh the shortest series that follows fastneuron's steps.",
    )
