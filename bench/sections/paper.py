"""The report on the paper's claims, through the command line."""

from collections.abc import Iterator

from bench.commands import command
from bench.effort import Effort
from bench.report import Row, Table, duration, megabytes
from bench.runner import scratch_folder


def _rows(effort: Effort) -> Iterator[Row]:
    for words in filter(effort.wants, ["paper --quick", "paper"][: 1 if effort.quick else None]):
        with scratch_folder() as folder:
            run = command(*words.split(), "-o", folder / "paper")
        yield {"work": f"`{words}`", "time": duration(run.seconds), "peak memory": megabytes(run.peak_bytes)}


def tables(effort: Effort) -> Iterator[Table]:
    yield Table("The paper's report", _rows(effort), "Each is timed once, with whatever it has to compile.")
