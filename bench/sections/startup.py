"""A new user's first minutes."""

from collections.abc import Callable, Iterator

from bench.commands import Finished, command, python, run_command
from bench.effort import Effort
from bench.report import Table, duration, verdict
from bench.runner import scratch_folder
from fastneuron.spec import load_spec

TINY = {
    "fixed samples": {"data.samples": 1000, "descent.steps": 100},
    "exact dynamics": {"data.mode": "population", "descent.steps": 100},
}
_LOAD = "import sys, fastneuron; fastneuron.load(sys.argv[1]); print('numba' in sys.modules)"


def tables(effort: Effort) -> Iterator[Table]:
    def best(work: Callable[[], Finished]) -> Finished:
        return min(work() for _ in range(effort.rounds + 1))

    rows = [_row("`--help`", best(lambda: command("--help")), 0.3)]
    for name, settings in TINY.items():
        spec = load_spec({}, settings)
        with scratch_folder() as folder:
            # The temporary folder is the cache's second home, so it must be empty too.
            empty = {"FASTNEURON_CACHE_DIR": str(folder / "cache"), "TMPDIR": str(folder)}
            first = run_command(spec, folder / "run.h5", empty)
            says_so = verdict("says that it compiles", "compil" in first.messages.lower())
            rows.append(_row(f"a tiny run on {name}, empty cache", first, 30, says_so))
            again = min(run_command(spec, environment=empty) for _ in range(effort.rounds))
            rows.append(_row("the same, once compiled", again, 2))
    with scratch_folder() as folder:
        run_command(spec, folder / "run.h5")
        loading = best(lambda: python("-c", _LOAD, folder / "run.h5"))
    without = verdict("without numba", loading.output.strip() == "False")
    rows.append({"work": "import, and load a result", "time": duration(loading.seconds), "target": without})
    yield Table("First minutes", rows, "Each is a new process, timed from outside.")


def _row(work: str, run: Finished, most_seconds: float, *also: str) -> dict[str, str]:
    target = verdict(f"under {most_seconds} s", run.seconds < most_seconds)
    return {"work": work, "time": duration(run.seconds), "target": "; ".join([target, *also])}
