"""The report on the paper's claims, through the command line."""

from collections.abc import Iterator

from bench.commands import command
from bench.effort import Effort
from bench.report import Table, duration, megabytes, verdict
from bench.runner import scratch_folder

MOST_SECONDS = {"paper --quick": 60, "paper": 300}


def tables(effort: Effort) -> Iterator[Table]:
    rows = []
    for words, most in list(MOST_SECONDS.items())[: 1 if effort.quick else None]:
        with scratch_folder() as folder:
            run = command(*words.split(), "-o", folder / "paper")
        row = {
            "command": f"`{words}`",
            "time": duration(run.seconds),
            "peak memory": megabytes(run.peak_bytes),
        }
        rows.append(row | {"target": verdict(f"under {most} s", run.seconds < most)})
    yield Table("The paper's report", rows, "Each is timed once, with whatever it still has to compile.")
