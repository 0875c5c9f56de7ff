"""A new user's first minutes."""

from collections.abc import Iterator

from bench.commands import command, first_and_second_run
from bench.effort import Effort
from bench.report import Row, Table, duration
from bench.works import TINY_RUNS


def _rows(effort: Effort) -> Iterator[Row]:
    if effort.wants("--help"):
        best = min(command("--help").seconds for _ in range(effort.rounds + 1))
        yield {"work": "`--help`", "with an empty cache": "", "later": duration(best)}
    for work, keys in effort.chosen("compilation", [] if effort.quick else TINY_RUNS).items():
        first, second = first_and_second_run(effort.spec(keys))
        yield {"work": work, "with an empty cache": duration(first), "later": duration(second)}


def tables(effort: Effort) -> Iterator[Table]:
    yield Table("First minutes", _rows(effort), "Each is a new process, timed from outside.")
