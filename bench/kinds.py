"""A kind of work: its rows, how each is measured, and how far ahead of the peers it is meant to be."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from bench.effort import Effort
from bench.race import Race, started_race
from bench.report import Row
from bench.runner import Keys


class Target(NamedTuple):
    least: float
    aim: float

    def __str__(self) -> str:
        return f"{self.least:,}× ({self.aim:,}×)"


class Kind(NamedTuple):
    name: str
    measure: Callable[[Race, Keys], Row]
    works: list[Keys]
    target: Target | None = None
    compiles_first: bool = False  # whether all rows compile at once, which pays if their samples are few


def measured(effort: Effort, kinds: Sequence[Kind]) -> Iterator[tuple[Kind, Row]]:
    """The rows that are wanted, as they are measured."""
    with started_race(effort) as race:
        for kind in kinds:
            works = effort.chosen(kind.name, kind.works)
            if kind.compiles_first:
                race.warm(map(effort.spec, works.values()))
            for work, keys in works.items():
                row = {"work": work} | kind.measure(race, keys)
                also = row.pop("also", "")
                yield kind, row | {"at least (aim)": str(kind.target or ""), "also": also}
