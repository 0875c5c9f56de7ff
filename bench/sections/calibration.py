"""How often the rate fit names the right law on real runs, and its intervals hold the truth.

None of these settings or seeds may be used to tune the fit. After a change to it, judge it on new seeds.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import xarray

import fastneuron as fn
from bench.effort import Effort
from bench.report import Table
from bench.runner import scratch_folder

SEEDS, POOLED = 40, 4
STEP_SIZE = 0.1


class Setting(NamedTuple):
    keys: dict[str, Any]
    law: str = "power"
    exponent: float = -3
    prefactor: float | None = None
    first_seed: int = 1000


def _cubic(norm: float = 1, **keys: Any) -> Setting:
    """A complex student of a real teacher, whose loss nears π²/(3·(step_size·t)³·norm⁴)."""
    given = {"repeats": 4, "data.samples": 4e5} | {
        key.replace("__", "."): value for key, value in keys.items()
    }
    teacher = {} if norm == 1 else {"teacher.weights": [0.6 * norm, 0.8 * norm]}
    return Setting(given | teacher, prefactor=math.pi**2 / 3 / STEP_SIZE**3 / norm**4)


SETTINGS = {
    "the default run: n = 1e6, 8 starts": _cubic(repeats=8, data__samples=1e6),
    "d = 2": _cubic(data__dim=2),
    "d = 8": _cubic(data__dim=8),
    "norm 0.3, 1e5 steps, n = 2e5": _cubic(0.3, descent__steps=1e5, data__samples=2e5),
    "norm 2.5": _cubic(2.5),
    "norm 6, n = 1e6": _cubic(6, data__samples=1e6),
    "bias 0.5": _cubic(teacher__bias=0.5, student__bias=True)._replace(prefactor=None),
    "a random bias": _cubic(teacher__bias=True, student__bias=True)._replace(prefactor=None),
    "label noise 0.01": _cubic(data__noise=0.01),
    "fresh, 2,000 a step, d = 2": _cubic(data__mode="fresh", data__samples=2000, data__dim=2),
    "float32, n = 5e5": _cubic(data__precision="float32", data__samples=5e5),
    "2,500 steps": _cubic(descent__steps=2500),
    "real student, d = 5, n = 2e4, 800 steps": Setting(
        {"repeats": 4, "student.kind": "real", "data.dim": 5, "data.samples": 2e4, "descent.steps": 800},
        "exponential",
        2 * math.log(1 - STEP_SIZE / 2),
        first_seed=2000,
    ),
    "complex teacher, exact, d = 2, decay 50, 2e5 steps": Setting(
        {"repeats": 4, "teacher.kind": "complex", "data.mode": "population", "data.dim": 2}
        | {"descent.decay": 50, "descent.steps": 2e5},
        exponent=-1,
    ),
}


def tables(effort: Effort) -> Iterator[Table]:
    rows = []
    for name, setting in list(SETTINGS.items())[-2 if effort.quick else 0 :]:
        seeds = [setting.first_seed + number for number in range(POOLED if effort.quick else SEEDS)]
        with scratch_folder() as folder:
            sweep = fn.load(
                fn.run(
                    setting.keys | {"descent.step_size": STEP_SIZE, "sweep.seed": seeds},
                    folder / "runs",
                    progress=False,
                )
            )
        rows.append({"setting": name} | _judged(sweep, setting))
    yield Table("Calibration of the rate fit", rows, "docs/rates.md explains the columns.")


def _judged(sweep: xarray.Dataset, setting: Setting) -> dict[str, str]:
    def rate_of(results: xarray.Dataset, **options: Any) -> fn.Rate | None:
        rate = fn.fit_rate(results, **options)
        rate = rate if isinstance(rate, fn.Rate) else rate["rate"].item()
        return rate if rate.law == setting.law else rate.groups.get(setting.law)

    runs, found, prefactors, wrong, plateaus = 0, [], [], 0, 0
    for _, run in fn.cells_of(sweep):
        # A start whose phase was thrown to π/2 is a ReLU, and its exponential is right.
        starts = fn.fit_starts(run).query("fate == 'converged' and not reached_half_pi")
        if starts.empty:
            continue
        runs += 1
        wrong += starts.law.isin({"power", "exponential"} - {setting.law}).any()
        plateaus += (starts.law == "plateau").any()
        if rate := rate_of(run):
            found.append(rate.interval)
            if setting.prefactor and (held := rate_of(run, exponent=setting.exponent, law=setting.law)):
                prefactors.append(held.prefactor_interval)
    groups = sweep["seed"].values.reshape(-1, POOLED)
    pooled = [rate.interval for seeds in groups if (rate := rate_of(sweep.sel(seed=seeds)))]
    covered = _covering(found, setting.exponent)
    return {
        "law found": f"{len(found)}/{runs}",
        "wrong law": str(wrong),
        "plateau": str(plateaus),
        "covered": f"{covered}/{len(found)}",
        "margin": f"{np.median(np.diff(found)) / 2:.2g}",
        "error": f"{np.quantile(np.abs(np.mean(found, axis=1) - setting.exponent), 0.95):.2g}",
        "prefactor": f"{_covering(prefactors, setting.prefactor)}/{len(prefactors)}" if prefactors else "",
        f"{POOLED} seeds": f"{_covering(pooled, setting.exponent)}/{len(pooled)}",
    }


def _covering(intervals: list[Any], truth: Any) -> int:
    return sum(low <= truth <= high for low, high in intervals)
