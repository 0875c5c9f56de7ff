"""More samples than memory, through the command line."""

from collections.abc import Iterator

import fastneuron
from bench.commands import run_command
from bench.effort import Effort
from bench.report import Row, Table, duration, megabytes
from bench.runner import scratch_folder
from bench.starts import from_converging_start
from bench.works import BILLION


def _rows(effort: Effort) -> Iterator[Row]:
    for work, keys in effort.chosen("in 2 GB", [BILLION]).items():
        with scratch_folder() as folder:
            run = run_command(effort.spec(from_converging_start(effort, keys)), folder / "run.h5")
            rate = fastneuron.fit_rate(fastneuron.load(folder / "run.h5"))
        measures = {"time": duration(run.seconds), "peak memory": megabytes(run.peak_bytes)}
        yield {"work": work} | measures | {"start": rate.fates_text(), "law": rate.law_text()}


def tables(effort: Effort) -> Iterator[Table]:
    yield Table("More samples than memory", _rows(effort), "It is timed once.")
