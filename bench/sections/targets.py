"""The rows of `online` and `speed` that have a target, and then how each kind of work stands.

With another checkout, the commands on a large sweep are timed beside its own.
"""

from collections.abc import Iterator
from pathlib import Path

from bench.effort import Effort
from bench.kinds import Target, measured
from bench.race import RATIO
from bench.report import Ratio, Row, Table, duration, times
from bench.sections import online, speed
from bench.sections.against import sweep_commands

KINDS = [kind for kind in online.KINDS + speed.KINDS if kind.target]
_COMMANDS, _COMMANDS_TARGET = "commands on a sweep, over the other checkout", Target(3, 10)

Ratios = dict[tuple[str, Target], list[Ratio]]  # by the kind of work


def _raced(effort: Effort, ratios: Ratios) -> Iterator[Row]:
    for kind, row in measured(effort, KINDS):
        if row[RATIO]:
            ratios.setdefault((kind.name, kind.target), []).append(row[RATIO])
        yield row


def _compared(effort: Effort, other: Path, ratios: Ratios) -> Iterator[Row]:
    for work, here, there in sweep_commands(effort, other):
        ratios.setdefault((_COMMANDS, _COMMANDS_TARGET), []).append(ratio := times(there / here))
        seconds = {"this checkout": duration(here), "the other": duration(there)}
        yield {"work": work, **seconds, "over the other": ratio, "at least (aim)": str(_COMMANDS_TARGET)}


def _standing(work: str, target: Target, ratios: list[Ratio]) -> Row:
    values = [ratio.value for ratio in ratios]
    least, aim = (sum(value >= wanted for value in values) for wanted in target)
    return {
        "work": work,
        "the worst": times(min(values)),
        "the best": times(max(values)),
        "at least (aim)": str(target),
        "rows that reach it": f"{least} ({aim}) of {len(values)}",
    }


def tables(effort: Effort, other: Path | None) -> Iterator[Table]:
    ratios: Ratios = {}
    yield Table("Work with a target", _raced(effort, ratios))
    if other:
        yield Table(f"Commands on a sweep, beside {other}", _compared(effort, other, ratios))
    note = "" if other else "The commands on a large sweep are timed only with `--against CHECKOUT`."
    yield Table("Targets", [_standing(*kind, found) for kind, found in ratios.items()], note)
