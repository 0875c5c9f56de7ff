"""What a schedule adds to a run, and what formulas of keys add to planning a sweep."""

from collections.abc import Iterator
from functools import partial
from itertools import count as counting
from pathlib import Path

from bench.commands import run_command
from bench.effort import Effort
from bench.report import Row, Table, count, duration, times
from bench.runner import Keys, compiled, timed_run
from bench.timing import best_of, seconds_of
from bench.works import COMPLEX_TEACHER, exact, fixed, fresh, steps
from fastneuron.spec import Spec
from fastneuron.sweep.grid import run_or_sweep

_COSINE = {"descent.schedule": "min(t/100, 1) * (1 + cos(pi*t/descent.steps))/2"}
_TINY = {"descent.step_size": 1e-6}  # No start comes to rest, so both sides take every step.
RUNS = [
    exact(1, 1) | steps(3e6) | _TINY,
    fresh(1, 8) | steps(2e6) | _TINY,
    exact(3, 3000) | steps(2e4) | _TINY,
    fixed(3, 2e6, 4) | COMPLEX_TEACHER | steps(2e4),
]
PLANS: dict[str, Keys] = {
    "swept keys": {"data.samples": "32*data.dim", "descent.step_size": "0.5/data.dim"},
    "the default step": {"descent.decay": "100*descent.step_size"},
    "a schedule for each d": _COSINE | {"descent.steps": "1000*data.dim"},
}


def _seconds(spec: Spec) -> float:
    return timed_run(spec)[0]


def _run_rows(effort: Effort) -> Iterator[Row]:
    for work, keys in effort.chosen("schedule", RUNS).items():
        specs = {"without": effort.spec(keys), "with": effort.spec(keys | _COSINE)}
        for spec in specs.values():
            compiled(spec)
        best = best_of({name: partial(_seconds, spec) for name, spec in specs.items()}, 2 * effort.rounds)
        yield (
            {"work": work}
            | {name: duration(best[name]) for name in specs}
            | {
                "with over without": times(best["with"] / best["without"]),
                "its command": duration(run_command(specs["with"]).seconds),
            }
        )


def _plan_rows(effort: Effort) -> Iterator[Row]:
    firsts = counting(1, 1000)  # Each timing has other values of d, so no cache knows its formulas.

    def seconds(keys: Keys, dims: int) -> float:
        first = next(firsts)
        lists = {"sweep.data.dim": list(range(first, first + dims)), "sweep.seed": list(range(10))}
        return seconds_of(lambda: run_or_sweep(keys | lists, (), Path()))

    for dims in (10, 1000)[: 1 if effort.quick else None]:
        for name, keys in PLANS.items():
            if effort.wants(work := f"planning {count(10 * dims)} cells: {name}"):
                numbers = {key: 100 for key in keys if key != "descent.schedule"}
                sides = {"numbers": partial(seconds, numbers, dims), "formulas": partial(seconds, keys, dims)}
                best = best_of(sides, effort.rounds)
                ratio = {"formulas over numbers": times(best["formulas"] / best["numbers"])}
                yield {"work": work} | {side: duration(best[side]) for side in sides} | ratio


def tables(effort: Effort) -> Iterator[Table]:
    yield Table("A warm-up and a cosine", _run_rows(effort), "The command is timed once.")
    yield Table("Keys as formulas", _plan_rows(effort), "Each value of d has ten seeds.")
