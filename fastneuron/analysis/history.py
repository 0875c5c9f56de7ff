"""One run as the analysis sees it, from a loaded Dataset or from a file's plain arrays."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastneuron.analysis.curves import Flags, Floats
from fastneuron.errors import BadInput
from fastneuron.spec import Spec
from fastneuron.spec.values import shown
from fastneuron.store import Result

if TYPE_CHECKING:
    import xarray

LOSSES = ("population", "test", "train")
MEAN_LOSS = "mean_population_loss"
ROUNDING = 1e-13  # times |teacher|²: a smaller loss may be rounding,
FINE_ROUNDING = 1e-20  # or this, where the exact loss has a form without cancellation
STEADY = 0.75  # of its earlier pace; a loss that nears a floor as 1/√t keeps 0.35 of it


class History:
    """`history[name]` has the axes (repeat, step, ...). Only `step` and one loss are required."""

    def __init__(self, results: "Result | xarray.Dataset") -> None:
        self._arrays = results.arrays if isinstance(results, Result) else _plain_arrays(results)
        self.losses = [name for name in LOSSES if f"{name}_loss" in self]
        if "step" not in self or not self.losses:
            raise BadInput("these results lack `step`, or all of population_loss, test_loss and train_loss")
        self.steps = self["step"].astype(float)
        if not self.loss().size or np.any(np.diff(self.steps) <= 0):
            raise BadInput("these results need at least one start, and steps that increase")
        self.spec = Spec.from_toml(results.attrs["spec"]) if "spec" in results.attrs else None

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._arrays[name]

    def loss_name(self, asked: str | None = None) -> str:
        name = self.losses[0] if asked is None else str(asked).removesuffix("_loss")
        if name not in self.losses:
            raise BadInput(f"this result has no {shown(asked)} loss; choose {' or '.join(self.losses)}")
        return name

    def loss(self, name: str | None = None) -> Floats:
        return self[f"{self.loss_name(name)}_loss"]

    def curve(self, name: str, starts: Flags) -> tuple[Floats, Floats]:
        """Steps and losses. Where the exact loss oscillates, its means between rows stand in for it."""
        if self.oscillates(name, starts):
            middles = np.append(self.steps[0], (self.steps[:-1] + 1 + self.steps[1:]) / 2)
            return middles, self[MEAN_LOSS][starts]
        return self.steps, self.loss(name)[starts]

    def oscillates(self, name: str, starts: Flags) -> bool:
        """Whether means were recorded, and the loss often rises in the last nine tenths of the run."""
        if name != "population" or MEAN_LOSS not in self:
            return False
        late = self.loss(name)[starts, np.searchsorted(self.steps, self.steps[-1] / 10) :]
        rises = (late[:, 1:] > 1.01 * late[:, :-1]) & (late[:, 1:] > self.rounding(name))
        return bool(rises.sum() > rises.size / 20)

    def creeping(self) -> Flags:
        """Whose loss, however level, falls at every row of the last three quarters, and keeps its pace."""
        loss = self.loss()
        last_rows = len(self.steps) - 1 - np.argmax(~np.isnan(loss[:, ::-1]), axis=1)
        creeping = np.zeros(len(loss), bool)
        for last in np.unique(last_rows):
            rows = np.append(
                np.searchsorted(self.steps, self.steps[last] / np.array([4, 2]), "right") - 1, last
            )
            if rows[0] < 0 or not np.diff(rows).all():
                continue
            own = loss[last_rows == last, rows[0] : last + 1]
            earlier, later = (-np.diff(own[:, rows - rows[0]]) / np.diff(self.steps[rows])).T
            creeping[last_rows == last] = (
                (np.diff(own) < 0).all(axis=1)
                & (later >= STEADY * earlier)
                & (later * self.steps[last] > 1e-6 * own[:, -1] + self.rounding(self.loss_name()))
            )
        return creeping

    @cached_property
    def teacher_norm(self) -> float | None:
        return float(np.linalg.norm(self["teacher_weights"])) if "teacher_weights" in self else None

    @property
    def teacher_phase(self) -> float:
        return float(self["teacher_phase"]) if "teacher_phase" in self else math.pi / 2

    @property
    def teacher_bias(self) -> Floats:
        return self._arrays.get("teacher_bias", np.zeros(2))

    def bias_miss(self, bias: Floats) -> Floats:
        """A student's bias less the teacher's. The imaginary part does nothing in a real neuron."""
        return (bias - self.teacher_bias)[..., : 1 if self.teacher_phase == math.pi / 2 else 2]

    def rounding(self, name: str) -> float:
        """The level under which this loss means nothing."""
        spec = self.spec
        fine = (
            spec is not None
            and name == "population"
            and spec.data.precision == "float64"
            and self.teacher_phase == math.pi / 2
            and (spec.student.kind == "real" or (spec.student.kind == "complex" and spec.data.dim == 1))
        )
        # Without a teacher, the first loss gives the scale of the labels.
        size = self.teacher_norm**2 if self.teacher_norm else np.fmin.reduce(self.loss(name)[:, 0])
        return float((FINE_ROUNDING if fine else ROUNDING) * size)

    @cached_property
    def cannot_represent(self) -> bool:
        """Whether the teacher is known to be beyond the student."""
        if self.spec is None or self.spec.teacher is None:
            return False
        lacks_phase = self.spec.student.kind != "complex" and self.teacher_phase < math.pi / 2
        lacks_bias = not self.spec.student.bias and self.teacher_bias.any()
        return bool(lacks_phase or lacks_bias)

    @property
    def is_neuron(self) -> bool:
        """Whether the weights of a single neuron were recorded."""
        return "weights" in self and self["weights"].ndim == 3


def _plain_arrays(dataset: "xarray.Dataset") -> dict[str, NDArray[Any]]:
    if not hasattr(dataset, "data_vars"):
        raise BadInput(f"results are what fastneuron.load gives, not a {type(dataset).__name__}")
    if "step" not in dataset.dims:
        raise BadInput("these results have no dimension `step`; select a range of steps, not one")
    arrays = {}
    for name, variable in dataset.variables.items():
        if (
            name != "step"
            and "repeat" not in variable.dims
            and ("step" in variable.dims or name == "outcome")
        ):
            variable = variable.set_dims(("repeat", *variable.dims))  # one start was selected
        arrays[str(name)] = variable.transpose("repeat", "step", ..., missing_dims="ignore").values
        if str(name).endswith("_loss") and variable.ndim != 2:
            raise BadInput(f"{name} has the dimensions {variable.dims}; it must have repeat and step alone")
    return arrays
