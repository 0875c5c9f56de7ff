"""The rows of `online` and `speed` that have a target, and then the worst row of each kind."""

from collections.abc import Iterator
from pathlib import Path

from bench.effort import Effort
from bench.kinds import Kind, measured
from bench.race import RATIO
from bench.report import Row, Table
from bench.sections import online, speed

KINDS = [kind for kind in online.KINDS + speed.KINDS if kind.target]


def _verdict(kind: Kind, rows: list[Row]) -> Row:
    ratios = sorted((row[RATIO] for row in rows), key=lambda ratio: ratio.value)
    least, aim = (
        f"{sum(ratio.value >= wanted for ratio in ratios)} of {len(rows)}" for wanted in kind.target
    )
    extremes = {"the worst": ratios[0], "the best": ratios[-1]}
    return {
        "work": kind.name,
        **extremes,
        "at least (aim)": str(kind.target),
        "rows that reach it": f"{least} ({aim})",
    }


def tables(effort: Effort, other: Path | None) -> Iterator[Table]:
    done: list[tuple[Kind, Row]] = []

    def rows() -> Iterator[Row]:
        for kind, row in measured(effort, KINDS):
            done.append((kind, row))
            yield row

    yield Table("Work with a target", rows())
    raced = ([row for own, row in done if own is kind and row[RATIO]] for kind in KINDS)
    yield Table("Targets", [_verdict(kind, rows) for kind, rows in zip(KINDS, raced, strict=True) if rows])
