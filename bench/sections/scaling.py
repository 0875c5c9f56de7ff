"""How often the interval of a scaling law holds the truth, on real sweeps.

Each setting is one large sweep, whose own exponent counts as the truth. Its seeds or starts are then divided
into many small studies. None of these settings or seeds may be used to tune the interval.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import xarray

import fastneuron as fn
from bench.effort import Effort
from bench.report import Row, Table
from bench.runner import Keys, scratch_folder

FIRST_SEED, STUDIES = 5000, 100
SIZES = {"seed": (2, 4, 8), "repeat": (4, 16, 64)}  # of a study, by what it is made of
_EXACT = {"data.mode": "population", "descent.steps": 1500}
_REAL = {"student.kind": "real", "repeats": 2, "record.per_decade": 20}


class Setting(NamedTuple):
    keys: Keys
    against: str
    values: list[float]
    asked: dict[str, Any]  # the other arguments of `fit_scaling`
    for_truth: Keys | None = None  # changes that make the truth more exact

    @property
    def axis(self) -> str:
        return "repeat" if self.keys.get("data.mode") == "population" else "seed"


def _time_to(level: float) -> dict[str, Any]:
    return {"of": "hitting_time", "level": level}


SETTINGS = {
    "time against d: complex student, exact": Setting(_EXACT, "data.dim", [1, 4, 16], _time_to(1e-4)),
    "time against the step: exact, 5 rows a decade": Setting(
        _EXACT | _REAL | {"data.dim": 3, "record.per_decade": 5},
        "descent.step_size",
        [0.03, 0.07, 0.15, 0.3],
        _time_to(1e-3),
        for_truth={"record.per_decade": 200},
    ),
    "time against the width: held ReLUs, exact": Setting(
        _EXACT
        | {"student.kind": "network", "student.output_weights": 1, "student.learn_outputs": False}
        | {"data.dim": 3, "descent.step_size": 0.1},
        "student.width",
        [2, 4, 8],
        _time_to(1e-4),
    ),
    "time against d: 8 fresh samples a step": Setting(
        _REAL | {"data.mode": "fresh", "data.samples": 8, "descent.step_size": 0.05, "descent.steps": 1500},
        "data.dim",
        [4, 16, 64],
        _time_to(1e-3),
    ),
    "floor against n: label noise": Setting(
        _REAL | {"data.dim": 2, "data.noise": 0.3, "descent.steps": 1000},
        "data.samples",
        [200, 1000, 5000],
        {"of": "floor"},
    ),
    "floor against the step: fresh samples, label noise": Setting(
        _REAL | {"data.mode": "fresh", "data.samples": 16, "data.noise": 0.3, "descent.steps": 5000},
        "descent.step_size",
        [0.05, 0.1, 0.2],
        {"of": "floor"},
    ),
    "last loss against n: complex teacher, lower quartile": Setting(
        {"teacher.kind": "complex", "descent.decay": 20, "descent.steps": 1000, "record.per_decade": 10},
        "data.samples",
        [300, 1000, 3000],
        {"of": "last_loss", "quantile": 0.25},
    ),
}


def tables(effort: Effort) -> Iterator[Table]:
    yield Table("Calibration of scaling laws", _rows(effort), "docs/scaling.md explains the columns.")


def _rows(effort: Effort) -> Iterator[Row]:
    studies = 2 if effort.quick else STUDIES
    chosen = [name for name in SETTINGS if effort.wants(name)]
    for name in chosen[: 1 if effort.quick else None]:
        setting = SETTINGS[name]
        sizes = SIZES[setting.axis]
        sweep = _sweep(setting, setting.keys, studies * sizes[-1])
        finer = setting.for_truth and _sweep(setting, setting.keys | setting.for_truth, studies * sizes[-1])
        truth = fn.fit_scaling(finer or sweep, against=setting.against, **setting.asked)
        assert truth.exponent is not None, truth.reason
        row = {"setting": name, "truth": f"{truth.exponent:.3f}" + ", bends" * bool(truth.bends)}
        row["draws"] = f"{', '.join(map(str, sizes))} {truth.interval_over}"
        for title, size in zip(("few", "some", "many"), sizes, strict=True):
            parts = (sweep.isel({setting.axis: slice(n * size, (n + 1) * size)}) for n in range(studies))
            laws = [fn.fit_scaling(part, against=setting.against, **setting.asked) for part in parts]
            row[title] = _judged(laws, truth.exponent)
        yield row | {"said to bend": f"{sum(bool(law.bends) for law in laws)}/{studies}"}


def _sweep(setting: Setting, keys: Keys, draws: int) -> xarray.Dataset:
    if setting.axis == "seed":
        keys = {**keys, "sweep.seed": list(range(FIRST_SEED, FIRST_SEED + draws))}
    else:
        keys = {**keys, "seed": FIRST_SEED, "repeats": draws}
    with scratch_folder() as folder:
        return fn.load(
            fn.run(keys | {f"sweep.{setting.against}": setting.values}, folder / "a", progress=False)
        )


def _judged(laws: list[fn.Scaling], truth: float) -> str:
    """An open interval holds the truth too easily, so only the closed ones count."""
    closed = [law.interval for law in laws if law.interval and all(map(math.isfinite, law.interval))]
    covered = sum(low <= truth <= high for low, high in closed)
    return f"{covered}/{len(closed)}" + (f" ± {np.median(np.diff(closed)) / 2:.2g}" if closed else "")
