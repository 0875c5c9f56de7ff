"""One run as the analysis sees it: its arrays, and what follows from them before any law is fitted.

That is its student and teacher as units, the sizes against which its loss is judged, and how each start's
loss ends. Each is worked out when it is first needed.
"""

import math
from functools import cached_property

import numpy as np

from fastneuron.activations import RELU, ZRELU, Activation
from fastneuron.analysis.comparison import Comparison
from fastneuron.analysis.curves import blocks, joined
from fastneuron.analysis.endings import Endings
from fastneuron.analysis.run_arrays import RunArrays
from fastneuron.analysis.unit_arrays import UnitArrays
from fastneuron.arrays import Flags, Floats
from fastneuron.spec import facts
from fastneuron.store.one_run import PARTS

HALF_PI = math.pi / 2


class History(RunArrays):
    """One run, or one cell of a sweep. Most of the analysis takes this as its `run`."""

    # The student and the teacher

    @property
    def activation(self) -> Activation:
        """The student's activation. Without a spec it is zReLU if there is a phase, and else ReLU."""
        if self.spec:
            return self.spec.student.activation_used
        return ZRELU if "phase" in self else RELU

    def student(self, starts: slice) -> UnitArrays:
        """The student's units, by start and step."""
        parts = {name: self[name][starts] for name in PARTS if name in self}
        return self._units(self.activation, parts, unit_axis=2)

    def student_at_last_row(self, starts: slice) -> UnitArrays:
        """The student's units where each start ended, by start."""
        parts = {name: self.at_last_row(name, starts) for name in PARTS if name in self}
        return self._units(self.activation, parts, unit_axis=1)

    @cached_property
    def teacher(self) -> UnitArrays | None:
        parts = {name: np.asarray(self[f"teacher_{name}"]) for name in PARTS if f"teacher_{name}" in self}
        if "weights" not in parts:
            return None
        if "phase" in parts:
            return self._units(ZRELU, parts, unit_axis=0)
        table = self.spec and self.spec.teacher
        return self._units(table.activation_used if table and table.activation else RELU, parts, unit_axis=0)

    def _units(self, activation: Activation, parts: dict[str, Floats], unit_axis: int) -> UnitArrays:
        return UnitArrays.of(activation, self.has_complex_labels, parts, self._input_scales, unit_axis)

    @cached_property
    def _input_scales(self) -> Floats:
        return facts.input_scales(self.spec) if self.spec else np.ones(1)

    @cached_property
    def comparison(self) -> Comparison:
        return Comparison.of(self)

    @cached_property
    def reached_half_pi(self) -> Flags:
        """For each start, whether its phase is π/2 in some row; in a network, any unit's phase."""
        if "phase" not in self:
            return np.zeros(len(self.repeats), bool)
        other_axes = tuple(range(1, self["phase"].ndim))
        return self.by_blocks(lambda some: (self["phase"][some] == HALF_PI).any(axis=other_axes))

    # The sizes against which a loss is judged

    @cached_property
    def teacher_norm(self) -> float | None:
        """The length of the teacher's weights times the inputs' scales, and times any output weights."""
        if (teacher := self.teacher) is None:
            return None
        return float(np.linalg.norm(teacher.weights * teacher.outputs[:, None]))

    @cached_property
    def label_size(self) -> float:
        """About the length of the weights with which one ReLU's output is as large as the labels.

        A teacher's units count in quadrature, so that those which cancel each other still add their rounding.
        """
        if (teacher := self.teacher) is None or not self.teacher_norm:
            return math.sqrt(4 * self.silent_loss)
        if teacher.are_rectifiers:
            return self.teacher_norm
        return float(np.linalg.norm(teacher.sizes_with_bias(teacher.lengths)))

    @cached_property
    def silent_loss(self) -> float:
        """The default loss of a student whose output is 0.

        If that was not recorded, it is estimated from the teacher, or else taken as the least first loss.
        """
        if "loss_of_silence" in self:  # xarray may have repeated it for each start.
            return float(np.fmax.reduce(self["loss_of_silence"], axis=None))
        if (teacher := self.teacher) is None or not self.teacher_norm:
            return float(np.fmin.reduce(self.first_loss))
        if teacher.are_rectifiers:
            return teacher.mean_square_of_rectifiers() / 2 + self.noise_in_loss
        return self.label_size**2 / 4 + self.noise_in_loss

    @property
    def noise_in_loss(self) -> float:
        """What label noise adds to the default loss."""
        return facts.noise_loss(self.spec) if self.spec and self.loss_name() != "population" else 0

    def rounding(self, name: str) -> float:
        """The level under which this loss means nothing."""
        share = facts.rounding_of(self.spec, name) if self.spec else facts.ROUNDING
        return share * (self.label_size**2 if self.teacher_norm else self.silent_loss)

    # How the losses end

    @cached_property
    def endings(self) -> Endings:
        """How each start's default loss ends. A level that may be a slow stage does not count as one."""
        ends = self.endings_of(self.loss_name())
        name = self.loss_showing_creep
        return ends.without_creeping_levels(self.endings_of(name)) if name else ends

    @cached_property
    def loss_showing_creep(self) -> str | None:
        """The name of the loss that tells a level from the slow beginning of a later stage.

        It is None unless some start is level and zero can be reached. On fixed samples it is the training
        loss, since that is what the descent lowers.
        """
        has_level = np.count_nonzero(self.endings_of(self.loss_name()).level)
        if not (self.spec and has_level and facts.can_reach_zero(self.spec)):
            return None
        return "train" if self.spec.uses_all_samples and "train" in self.losses else self.loss_name()

    def endings_of(self, name: str) -> Endings:
        """How each start's loss of this name ends, judged by that curve alone."""
        if name not in self.judged:
            loss, means, rounding = self.loss(name), self.means(name), self.rounding(name)
            parts = [
                Endings.of(self.steps, loss[some], rounding, None if means is None else means(some))
                for some in blocks(*loss.shape)
            ]
            self.judged[name] = joined(parts)
        return self.judged[name]

    @cached_property
    def judged(self) -> dict[str, Endings]:
        """The cache of `endings_of`, which `judge_together` fills for many runs at once."""
        return {}

    def at_last_row(self, name: str, starts: slice) -> Floats:
        """A recorded array in the last row that each of these starts has reached."""
        rows = self.endings.last_row[starts]
        return self[name][starts][np.arange(len(rows)), rows]
