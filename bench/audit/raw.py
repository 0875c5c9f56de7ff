"""A result as its raw curves show it, read with h5py alone. Nothing here comes from fastneuron."""

import math
import tomllib
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from bench.audit import models
from bench.audit.activations import SMOOTH

Floats = NDArray[np.float64]

_PARTS = 8  # a stretch is averaged in so many parts, as the eye does with a noisy curve
_STRAIGHT = 0.03  # a plain law misses none of them by more than this share of its fall
_PLAIN_FALL = 1e4  # of a plain exponential
_PLAIN_SPANS = (20, 300)  # of the steps under a plain power law, whose loss falls tenfold or more
_PLAIN_LEVEL = 0.05  # how far a plain plateau strays over its last decade
_ABOVE_FLOOR = 30  # a plain law is looked for above this many times its floor


class Plain(NamedTuple):
    law: str
    exponent: float
    first: float
    last: float


class Curve(NamedTuple):
    """The rows of one start after step 0, as far as it got."""

    steps: Floats
    loss: Floats
    rounding: float

    def rows(self, first: float, last: float) -> "Curve":
        kept = (self.steps >= first) & (self.steps <= last)
        return Curve(self.steps[kept], self.loss[kept], self.rounding)

    @property
    def late(self) -> "Curve":
        """The second half of the steps, or at least three rows."""
        return self.rows(min(self.steps[-1] / 2, self.steps[-3:][0]), math.inf)

    @property
    def log(self) -> Floats:
        return np.log(np.maximum(self.loss, self.rounding))

    @property
    def noise(self) -> float:
        """The deviation of ln(loss) from row to row."""
        return float(np.median(np.abs(np.diff(self.log, 2)))) / 1.65 if len(self.steps) > 2 else 0

    @property
    def is_rounding(self) -> bool:
        return bool(np.median(self.late.loss) <= self.rounding)

    @property
    def is_frozen(self) -> bool:
        return bool(np.ptp(self.rows(self.steps[-1] / 10, math.inf).log) < 1e-12)

    def line(self, law: str) -> tuple[float, float]:
        """The slope on the axes that make this law straight, and the worst miss as a share of the fall."""
        if len(self.steps) < 6:
            return math.nan, math.inf
        x = np.log(self.steps) if law == "power" else self.steps
        part = np.minimum((_PARTS * (x - x[0]) / np.ptp(x)).astype(int), _PARTS - 1)
        sizes = np.bincount(part)
        x, y = (np.bincount(part, of)[sizes > 0] / sizes[sizes > 0] for of in (x, self.log))
        slope, height = np.polyfit(x - x[0], y, 1)
        miss = np.abs(y - height - slope * (x - x[0])).max() / max(-slope * np.ptp(x), 1e-300)
        return slope, miss if len(x) >= 6 else math.inf

    def plain_law(self) -> Plain | None:
        """The law that anyone would read off the end of a plot, if there is one."""
        decade, end = self.rows(self.steps[-1] / 10, math.inf), len(self.steps)
        is_level = not self.is_rounding and len(decade.steps) > 5 and np.ptp(decade.log) < _PLAIN_LEVEL
        lowest = _ABOVE_FLOOR * self.loss[-1] if is_level else self.rounding
        if is_level or self.is_rounding:
            end = int(np.argmax(self.loss <= lowest))
        if end > 6:
            last, reached = self.steps[end - 1], self.loss[max(end - 3, 0) : end].min()
            high = self.steps[:end][self.loss[:end] >= _PLAIN_FALL * reached]
            stretches = [("exponential", first) for first in high[-1:]]
            stretches += [("power", last / span) for span in _PLAIN_SPANS if last / span >= self.steps[0]]
            for law, first in stretches:
                slope, miss = self.rows(first, last).line(law)
                _, other_miss = self.rows(first, last).line(
                    "power" if law == "exponential" else "exponential"
                )
                falls = law == "exponential" or (last / first) ** slope < 0.1
                if falls and miss < min(_STRAIGHT, other_miss / 2):
                    return Plain(law, slope, first, last)
        has_fallen = self.loss[-1] < 0.5 * self.loss[0]
        return (
            Plain("plateau", math.nan, decade.steps[0], decade.steps[-1]) if is_level and has_fallen else None
        )


class Raw:
    """One result file."""

    def __init__(self, path: Path) -> None:
        with h5py.File(path) as file:
            self.spec = tomllib.loads(file.attrs["spec"])
            self.arrays = {name: file[name][()] for name in file if name not in ("checkpoint", "origin")}
        if self.spec["data"].get(
            "reduced"
        ):  # The weights are coordinates, in a space like that of the inputs.
            self.spec["data"]["dim"] = self.arrays["weights"].shape[-1] // 2
        self.name = next(name for name in ("population", "test", "train") if f"{name}_loss" in self.arrays)
        self.loss = self.arrays[f"{self.name}_loss"]
        noise_in_one_part = self.spec["data"].get("noise", 0) ** 2 / 2 * (self.name != "population")
        self.noise_loss = noise_in_one_part * (1 + (self.spec["data"].get("labels") == "complex"))
        self.silent = self._silent_loss()

    @property
    def is_of_batches(self) -> bool:
        """Whether the only loss is that of each step's own samples."""
        data = self.spec["data"]
        return self.name == "train" and (
            data["mode"] == "fresh" or data.get("batch", math.inf) < data["samples"]
        )

    def curve(self, start: int, name: str | None = None, averaged: bool = False) -> Curve:
        steps, loss = self.arrays["step"].astype(float), self.arrays[f"{name or self.name}_loss"][start]
        if averaged and "mean_population_loss" in self.arrays:
            steps, loss = (
                (steps + np.append(0, steps[:-1]) + 1) / 2,
                self.arrays["mean_population_loss"][start],
            )
        kept = np.isfinite(loss) & (self.arrays["step"] > 0)
        return Curve(steps[kept], loss[kept], self._rounding())

    def _rounding(self) -> float:
        """As docs/exact.md states it."""
        student, teacher, data = self.spec["student"], self.spec.get("teacher"), self.spec["data"]
        if teacher is None:
            return 1e-13 * self.silent
        if "activation" in teacher:
            names = {models.activation_of(units) for units in (student, teacher)}
            is_closed = names in ({"erf"}, {"linear"}) and not (teacher.get("bias") or student.get("bias"))
            is_series = self.name == "population" and names <= SMOOTH and not is_closed
            return (1e-12 if is_series else 1e-13) * 2 * self.label_power
        is_fine = (
            (self.name, teacher["kind"], data.get("precision", "float64"))
            == ("population", "real", "float64")
            and not (teacher.get("bias") or student.get("bias") or "activation" in student)
            and (student["kind"] == "real" or (student["kind"], data["dim"]) == ("complex", 1))
        )
        weights = np.atleast_2d(self._teacher["weights"]) * models.input_scales(data)
        sizes = np.abs(weights * models.number_of_each_unit(self._teacher, "output_weights", 1)[:, None])
        return float((1e-20 if is_fine else 1e-13) * np.sum(sizes**2)) or 1e-300

    @property
    def _teacher(self) -> dict[str, Floats]:
        return {
            part: self.arrays[name] for part in models.PARTS if (name := f"teacher_{part}") in self.arrays
        }

    @cached_property
    def _inputs(self) -> Floats:
        return models.inputs_like(self.spec["data"])

    @cached_property
    def teacher_outputs(self) -> NDArray[Any]:
        """By sample and unit."""
        return models.unit_outputs(self.spec["teacher"], self.spec["data"], self._teacher, self._inputs)

    def last_outputs(self, start: int) -> NDArray[Any]:
        """The student's, on the same samples."""
        parts = {part: self.arrays[part][start, -1] for part in models.PARTS if part in self.arrays}
        return models.unit_outputs(self.spec["student"], self.spec["data"], parts, self._inputs)

    @cached_property
    def label_power(self) -> float:
        """The mean square of a file's labels, or the sum of those of the teacher's units."""
        if "teacher" not in self.spec:
            return 2 * self.silent
        return float(np.mean(np.abs(self.teacher_outputs) ** 2, axis=0).sum())

    def _silent_loss(self) -> float:
        """The loss of the output 0: from the file's labels, or from the teacher on new samples."""
        data = self.spec["data"]
        if "file" in data:
            labels = np.load(data["file"])["y_test" if self.name == "test" else "y"]
        else:
            labels = self.teacher_outputs.sum(axis=1)
        return float(np.mean(np.abs(labels) ** 2) / 2) + self.noise_loss
