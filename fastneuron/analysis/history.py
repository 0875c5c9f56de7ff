"""One run as the analysis sees it, from a loaded Dataset or from a file's plain arrays."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastneuron.analysis.curves import Flags, Floats, bins_of, blocks
from fastneuron.analysis.endings import Endings, endings_of
from fastneuron.analysis.thresholds import REBOUND
from fastneuron.exceptions import BadInput
from fastneuron.spec import Spec
from fastneuron.spec.values import shown
from fastneuron.store import Result

if TYPE_CHECKING:
    import xarray

LOSSES = ("population", "test", "train")
MEAN_LOSS = "mean_population_loss"
ROUNDING = 1e-13  # times |teacher|²: a smaller loss may be rounding,
FINE_ROUNDING = 1e-20  # or this, where the exact loss has a form without cancellation
HALF_PI = math.pi / 2


class History:
    """`history[name]` has the axes (repeat, step, ...). Only `step` and one loss are required.

    Such an array may be on disk, so it is only ever sliced.
    """

    def __init__(self, results: "Result | xarray.Dataset") -> None:
        self._arrays = results.arrays if isinstance(results, Result) else plain_arrays(results)
        self.losses = [name for name in LOSSES if f"{name}_loss" in self]
        if "step" not in self or not self.losses:
            raise BadInput("these results lack `step`, or all of population_loss, test_loss and train_loss")
        self.steps = checked_steps(self["step"], self.loss())
        self.repeats = np.atleast_1d(self._arrays.get("repeat", np.arange(len(self.loss()))))
        self.spec = Spec.from_toml(results.attrs["spec"]) if "spec" in results.attrs else None

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._arrays[name]

    def by_blocks(self, of_starts: Callable[[slice], NDArray[Any]]) -> NDArray[Any]:
        return np.concatenate([of_starts(some) for some in blocks(len(self.repeats), len(self.steps))])

    @cached_property
    def first_loss(self) -> Floats:
        return self.by_blocks(lambda some: self.loss()[some][:, 0].copy())

    @cached_property
    def endings(self) -> Endings:
        """Of the first loss, or of its means between rows."""
        ends = self._plain_endings
        return ends._replace(level=ends.level | self.rebounded, creeping=ends.creeping & ~self.rebounded)

    @property
    def _smoothest_loss(self) -> Floats:
        return self[MEAN_LOSS] if MEAN_LOSS in self else self.loss()

    @cached_property
    def _plain_endings(self) -> Endings:
        loss = self._smoothest_loss
        parts = [endings_of(self.steps, loss[some]) for some in blocks(*loss.shape)]
        return Endings(*map(np.concatenate, zip(*parts, strict=True)))

    @cached_property
    def rebounded(self) -> Flags:
        """Adam divides by a memory of the gradient. As that fades, a constant step throws it back up."""
        if self.optimizer != "adam" or not self.has_constant_step or self.steps[-1] <= 0:
            return np.zeros(len(self.repeats), bool)
        ends, rounding = self._plain_endings, self.rounding(self.loss_name())
        rows = self.steps > 0
        bins = bins_of(self.steps[rows])  # their means fill the dips of a loss that swings as it falls

        def highest_rise(some: slice) -> Floats:
            loss = bins.means(self._smoothest_loss[some][:, rows])
            log = np.log(np.maximum(loss, max(rounding, np.finfo(float).tiny)))
            late = bins.last >= self.steps[ends.half_row[some], None]
            return np.fmax.reduce(log - np.fmin.accumulate(log, axis=1), 1, where=late, initial=0)

        return (self.by_blocks(highest_rise) > math.log(REBOUND)) & (ends.mean > rounding)

    @cached_property
    def creeping(self) -> Flags:
        """On samples the loss falls unevenly, and a slow stage shows better in the error of the phase."""
        if not (self.has_target and "phase" in self):
            return self.endings.creeping
        return self.endings.creeping | self.by_blocks(
            lambda some: endings_of(self.steps, np.abs(self["phase"][some] - self.teacher_phase)).creeping
        )

    @cached_property
    def jittering(self) -> Flags:
        rises = self.endings.jittering
        if MEAN_LOSS in self:
            rises = self.by_blocks(lambda some: endings_of(self.steps, self.loss()[some]).jittering)
        return self.rebounded | (rises & (self.endings.mean > self.rounding(self.loss_name())))

    @cached_property
    def reached_half_pi(self) -> Flags:
        """Whose phase was carried to π/2, which makes a unit a ReLU for good; in a network, any unit's."""
        if "phase" not in self:
            return np.zeros(len(self.repeats), bool)
        other_axes = tuple(range(1, self["phase"].ndim))
        return self.by_blocks(lambda some: (self["phase"][some] == HALF_PI).any(axis=other_axes))

    def loss_name(self, asked: str | None = None) -> str:
        name = self.losses[0] if asked is None else str(asked).removesuffix("_loss")
        if name not in self.losses:
            raise BadInput(f"this result has no {shown(asked)} loss; choose {' or '.join(self.losses)}")
        return name

    def loss(self, name: str | None = None) -> Floats:
        return self[f"{self.loss_name(name)}_loss"]

    @property
    def mode(self) -> str | None:
        return self.spec.data.mode if self.spec else None

    @property
    def optimizer(self) -> str | None:
        return self.spec.descent.optimizer if self.spec else None

    @property
    def has_constant_step(self) -> bool:
        """Over the steps so far: a decay may not have begun."""
        if self.spec is None or (descent := self.spec.descent).decay is None:
            return True
        return bool(descent.decay >= descent.step_size * self.steps[-1] ** descent.decay_power)

    @cached_property
    def input_scales(self) -> Floats:
        """Of each weight's input, or one for all."""
        if self.spec is None or self.spec.data.scales is None:
            return np.ones(1)
        return np.tile(np.broadcast_to(self.spec.data.scales, self.spec.data.dim), 2)

    @property
    def has_batches(self) -> bool:
        """Whether each step, and its training loss, has samples of its own."""
        return self.spec is not None and (self.mode == "fresh" or self.spec.data.batch is not None)

    @property
    def is_noise_free(self) -> bool:
        return bool(self.spec and self.spec.teacher and not self.spec.data.noise)

    @cached_property
    def teacher_norm(self) -> float | None:
        """The length of its weights times the inputs' scales; for a network, times the outputs too."""
        if "teacher_weights" not in self:
            return None
        outputs = np.asarray(self._arrays.get("teacher_output_weights", 1))
        return float(np.linalg.norm(self["teacher_weights"] * self.input_scales * outputs[..., None]))

    @property
    def teacher_phase(self) -> Floats:
        return np.asarray(self._arrays.get("teacher_phase", HALF_PI))

    @property
    def teacher_bias(self) -> Floats:
        return self._arrays.get("teacher_bias", np.zeros(2))

    @cached_property
    def teacher_is_complex(self) -> bool:
        if "teacher_phase" not in self and self.spec and self.spec.teacher:
            return self.spec.teacher.is_complex
        return bool(np.any(self.teacher_phase < HALF_PI))

    @property
    def student_is_complex(self) -> bool:
        return "phase" in self or (self.spec is not None and self.spec.student.is_complex)

    def bias_miss(self, bias: Floats) -> Floats:
        """A student's bias less the teacher's. The imaginary part does nothing in a real neuron."""
        return (bias - self.teacher_bias)[..., : 2 if self.teacher_is_complex else 1]

    def rounding(self, name: str) -> float:
        """The level under which this loss means nothing."""
        spec = self.spec
        fine = (
            spec is not None
            and spec.teacher is not None
            and name == "population"
            and spec.data.precision == "float64"
            and not (self.teacher_is_complex or spec.teacher.kind == "network")
            and not (spec.student.bias or spec.teacher.bias)
            and (spec.student.kind == "real" or (spec.student.kind == "complex" and spec.data.dim == 1))
        )
        # Without a teacher, the first loss gives the scale of the labels.
        size = self.teacher_norm**2 if self.teacher_norm else np.fmin.reduce(self.first_loss)
        return float((FINE_ROUNDING if fine else ROUNDING) * size)

    @cached_property
    def cannot_represent(self) -> bool:
        """Whether the teacher is known to be beyond the student."""
        if self.spec is None or self.spec.teacher is None:
            return False
        lacks_phase = self.teacher_is_complex and not self.student_is_complex
        lacks_bias = bool(self.spec.teacher.bias) and self.teacher_bias.any() and not self.spec.student.bias
        teacher_units = len(np.atleast_2d(self._arrays.get("teacher_weights", 0)))
        return bool(lacks_phase or lacks_bias or (self.spec.student.width or 1) < teacher_units)

    @property
    def is_neuron(self) -> bool:
        """Whether the weights of a single neuron were recorded."""
        return "weights" in self and self["weights"].ndim == 3

    @property
    def is_network(self) -> bool:
        """Whether the weights of a network were recorded."""
        return "weights" in self and not self.is_neuron

    @property
    def has_target(self) -> bool:
        """Whether student and teacher are single neurons, whose parameters can be compared."""
        return self.is_neuron and "teacher_weights" in self and self["teacher_weights"].ndim == 1


def checked_steps(steps: NDArray[Any], values: Floats) -> Floats:
    if not values.size or np.any(np.diff(steps.astype(float)) <= 0):
        raise BadInput("these results need at least one start, and steps that increase")
    return steps.astype(float)


def plain_arrays(dataset: "xarray.Dataset") -> dict[str, NDArray[Any]]:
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
        leading = tuple(axis for axis in ("repeat", "step") if axis in variable.dims)
        if variable.dims[: len(leading)] != leading:
            variable = variable.transpose(*leading, ...)
        arrays[str(name)] = variable.values
        if str(name).endswith("_loss") and variable.ndim != 2:
            raise BadInput(f"{name} has the dimensions {variable.dims}; it must have repeat and step alone")
    return arrays
