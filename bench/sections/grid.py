"""A full pass over a grid of d, starts and width, beside the peers."""

from collections.abc import Iterator

from bench.effort import Effort
from bench.race import started_race
from bench.report import Row, Table
from bench.works import fixed, network

SAMPLES = {2: 256_000, 16: 64_000, 128: 16_000}  # by d
STUDENTS = [(1, {}), (32, {}), (1, network(6)), (8, network(6)), (1, network(64))]  # with their starts


def _rows(effort: Effort) -> Iterator[Row]:
    works = [fixed(dim, n, starts) | student for dim, n in SAMPLES.items() for starts, student in STUDENTS]
    with started_race(effort) as race:
        for work, keys in effort.chosen("", works).items():
            yield {"work": work} | race.a_step(effort.spec(keys))[0]


def tables(effort: Effort) -> Iterator[Table]:
    yield Table("A step of full passes", _rows(effort))
