"""More samples than memory, through the command line."""

from collections.abc import Iterator

import fastneuron
from bench.commands import run_command
from bench.effort import Effort
from bench.report import Table, count, duration, megabytes, verdict
from bench.runner import scratch_folder
from bench.starts import from_converging_start
from fastneuron.spec import load_spec

LIMIT_BYTES = 2 * 10**9


def tables(effort: Effort) -> Iterator[Table]:
    settings = {"data.samples": 1e9, "data.memory": f"{LIMIT_BYTES // 10**9}GB", "descent.steps": 1e5}
    spec = from_converging_start(effort.sized(load_spec({}, settings)))
    with scratch_folder() as folder:
        run = run_command(spec, folder / "run.h5")
        rate = fastneuron.fit_rate(fastneuron.load(folder / "run.h5"))
    row = {
        "work": f"real teacher, d = 1, n = {count(spec.data.samples)}, {count(spec.descent.steps)} steps",
        "time": duration(run.seconds),
        "peak memory": megabytes(run.peak_bytes),
        "limit": verdict(megabytes(LIMIT_BYTES), run.peak_bytes <= LIMIT_BYTES),
        "start": rate.fates_text(),
        "law": rate.law_text(),
    }
    yield Table("More samples than memory", [row], "The limit is given as `data.memory`. It is timed once.")
