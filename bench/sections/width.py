"""fastneuron alone, away from the sizes that it was tuned on."""

from collections.abc import Iterator
from typing import Any

from bench.commands import run_command
from bench.effort import Effort
from bench.report import Table, count, duration, settings_text, times, verdict
from bench.runner import timed_run
from bench.sections.calls import growth_table
from bench.timing import best_of
from fastneuron.spec import Spec, load_spec

MOST_SLOWDOWN = 1.15
_COORDINATES = {"fixed": 2e9, "fresh": 2e8, "population": 2e7}  # a run's work: some tenths of a second
_MOST_STEPS = 100_000

_DIMS = [{"data.dim": dim} for dim in (2, 3, 17, 200)]
_SAMPLES = [{"data.samples": 100}, {"data.samples": 30_000_000}, {"data.precision": "float32"}]
_EVERY = {"record.every": 1}
UNTUNED = {
    "fixed": ({"data.samples": 100_000}, [{}, *_DIMS, *_SAMPLES, _EVERY, {"student.kind": "network"}]),
    "fresh": ({"data.samples": 1000}, [{}, *_DIMS, *_SAMPLES, _EVERY]),
    "population": ({"repeats": 100}, [{}, *_DIMS, _EVERY, {"student.kind": "network"}]),
}

_ORDINARY = {"repeats": 4, "data.samples": 300_000, "descent.steps": 500}
AWKWARD = [
    {},
    {"descent.steps": 3, "data.samples": 10_000_000},
    # The worst: runs that end just after their first anchors.
    {"descent.steps": 33, "data.samples": 4_000_000},
    {"descent.steps": 46, "data.samples": 1_000_000, "data.dim": 5},
    {"descent.steps": 125, "data.samples": 200_000, "data.dim": 32},
    {"data.samples": 100, "descent.steps": 30_000, "repeats": 32},
    {"data.samples": 7000, "descent.steps": 300, "repeats": 200},
    {"data.dim": 17, "data.samples": 50_000},
    {"data.dim": 200, "data.samples": 20_000, "descent.steps": 100},
    {"descent.step_size": 1.5},
    {"descent.step_size": 1.5, "teacher.kind": "complex", "data.dim": 3},
    {"data.noise": 0.5},
    {"data.noise": 0.5, "teacher.kind": "complex", "data.dim": 3},
    {"teacher.bias": True, "student.bias": True, "data.dim": 2},
    {"descent.edge_window": 0.4, "teacher.kind": "complex"},
    {"student.kind": "real", "teacher.kind": "complex"},
    {"data.precision": "float32"},
    _EVERY,
]


def tables(effort: Effort) -> Iterator[Table]:
    yield Table(
        "Untuned sizes",
        [_untuned_row(effort, mode, change) for mode, (_, changes) in UNTUNED.items() for change in changes],
        "The last column divides the API's time by starts × steps × samples × 2d (exact dynamics have no "
        "samples), so that a row which stands out from its mode's is a gap. Screened steps and resting "
        "starts count too. The command's time includes Python's start and the summary's fit.",
    )
    yield Table(
        "Screening beside full passes",
        [_screening_row(effort, change) for change in AWKWARD],
        f"Each row changes a run of {settings_text(_ORDINARY.items())}.",
    )
    yield growth_table(effort)


def _compiled(spec: Spec) -> Spec:
    timed_run(load_spec(spec, {"descent.steps": 1}))
    return spec


def _untuned_row(effort: Effort, mode: str, change: dict[str, Any]) -> dict[str, str]:
    spec = load_spec({}, {"data.mode": mode, "repeats": 4} | UNTUNED[mode][0] | change)
    samples = 1 if mode == "population" else spec.data.samples
    a_step = spec.repeats * samples * 2 * spec.data.dim * (spec.student.width or 1)
    steps = min(_MOST_STEPS, max(3, round(_COORDINATES[mode] / a_step)))
    if _EVERY.items() <= change.items():
        steps = min(steps, 10**6 // spec.repeats)
    spec = _compiled(effort.sized(load_spec(spec, {"descent.steps": steps})))
    samples = 1 if mode == "population" else spec.data.samples
    api = min(timed_run(spec)[0] for _ in range(min(effort.rounds, 2)))
    return {
        "mode": mode,
        "change": settings_text(change.items()),
        "starts × steps × samples": " × ".join(map(count, (spec.repeats, spec.descent.steps, samples))),
        "API": duration(api),
        "command": duration(run_command(spec).seconds),
        "a coordinate": duration(
            api / (spec.repeats * (spec.descent.steps + 1) * samples * 2 * spec.data.dim)
        ),
    }


def _screening_row(effort: Effort, change: dict[str, Any]) -> dict[str, str]:
    screened = _compiled(effort.sized(load_spec({}, _ORDINARY | change)))
    full = _compiled(load_spec(screened, {"descent.screening": False}))
    timers = {"screened": lambda: timed_run(screened)[0], "full passes": lambda: timed_run(full)[0]}
    best = best_of(timers, effort.rounds)
    ratio = best["screened"] / best["full passes"]
    return {
        "change": settings_text(change.items()),
        **{name: duration(seconds) for name, seconds in best.items()},
        "screened over full": times(ratio),
        "target": verdict(f"at most {MOST_SLOWDOWN}×", ratio <= MOST_SLOWDOWN),
    }
