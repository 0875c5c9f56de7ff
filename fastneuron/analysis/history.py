"""One run as the analysis sees it, from a loaded Dataset or from a file's plain arrays."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from fastneuron.activations import RELU, ZRELU, Activation
from fastneuron.analysis.comparison import Comparison
from fastneuron.analysis.curves import Flags, Floats, blocks, joined
from fastneuron.analysis.endings import Endings
from fastneuron.analysis.unit_arrays import UnitArrays
from fastneuron.exceptions import BadInput
from fastneuron.spec import facts
from fastneuron.spec.magnitudes import mean_square_of_sum
from fastneuron.spec.values import shown
from fastneuron.store import Result
from fastneuron.store.one_run import PARTS
from fastneuron.store.stored_spec import stored_spec

if TYPE_CHECKING:
    import xarray

LOSSES = ("population", "test", "train")
HALF_PI = math.pi / 2
_SMALL_RUN = 2**14  # values of a loss; a larger run gains nothing from being judged with others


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
        self.repeats = np.atleast_1d(self["repeat"]) if "repeat" in self else np.arange(len(self.loss()))
        self.spec = stored_spec(results.attrs["spec"]) if "spec" in results.attrs else None
        self.judged: dict[str, Endings] = {}  # by the name of the loss

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._arrays[name]

    def by_blocks(self, of_starts: Callable[[slice], NDArray[Any]]) -> NDArray[Any]:
        return np.concatenate([of_starts(some) for some in blocks(len(self.repeats), len(self.steps))])

    def at_last_row(self, name: str, starts: slice) -> Floats:
        rows = self.endings.last_row[starts]
        return self[name][starts][np.arange(len(rows)), rows]

    @cached_property
    def first_loss(self) -> Floats:
        return self.by_blocks(lambda some: self.loss()[some][:, 0].copy())

    @cached_property
    def endings(self) -> Endings:
        """How the default loss of each start ends."""
        ends = self.endings_of(self.loss_name())
        if not (name := self.creeping_loss):
            return ends
        own = self.endings_of(name)
        creeps = own.level & own.creeping & ~own.slowing
        return ends._replace(level=ends.level & ~creeps, slowing=ends.slowing & ~creeps)

    @cached_property
    def creeping_loss(self) -> str | None:
        """The loss that tells whether a level is the slow beginning of a later stage, if one may be that.

        It may where zero can be reached. On fixed samples, the loss which the descent lowers shows it best.
        """
        has_level = np.count_nonzero(self.endings_of(self.loss_name()).level)
        if not (self.spec and has_level and facts.can_reach_zero(self.spec)):
            return None
        return "train" if self.spec.uses_all_samples and "train" in self.losses else self.loss_name()

    def endings_of(self, name: str) -> Endings:
        if name not in self.judged:
            loss, means, lowest = self.loss(name), self.means(name), self.rounding(name)
            parts = [
                Endings.of(self.steps, loss[some], lowest, None if means is None else means(some))
                for some in blocks(*loss.shape)
            ]
            self.judged[name] = joined(parts)
        return self.judged[name]

    @cached_property
    def reached_half_pi(self) -> Flags:
        """Whose phase was carried to π/2; in a network, any unit's."""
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

    def means(self, name: str) -> Callable[[slice], Floats] | None:
        """That loss of some starts, averaged from `mean_starts` to each row, if that was recorded."""
        if (recorded := self._arrays.get(f"mean_{name}_loss")) is None:
            return None

        def pooled(some: slice) -> Floats:
            means = recorded[some].copy()
            means[:, -1] = np.average(means[:, -2:], axis=1, weights=np.diff(self.steps[-3:]))
            return means

        return pooled if self._ends_short else recorded.__getitem__

    @property
    def mean_starts(self) -> Floats:
        starts = np.append(self.steps[0], self.steps[:-1] + 1)
        return np.append(starts[:-1], starts[-2]) if self._ends_short else starts

    @cached_property
    def _ends_short(self) -> bool:
        """Whether the last row is so close to the one before that its own mean could miss every spike."""
        gaps = np.diff(self.steps[-3:])
        return len(gaps) == 2 and bool(gaps[1] < gaps[0] / 2)

    @cached_property
    def silent_loss(self) -> float:
        """The default loss of a student whose output is 0. Where it was not recorded, this is an estimate."""
        if "loss_of_silence" in self:
            return float(np.fmax.reduce(self["loss_of_silence"], axis=None))  # xarray may have repeated it
        if (teacher := self.teacher) is None or not self.teacher_norm:
            return float(np.fmin.reduce(self.first_loss))
        if not teacher.are_rectifiers:
            return self.label_size**2 / 4 + self.noise_in_loss
        lengths, bias = np.maximum(teacher.lengths, 1e-300), teacher.bias[:, 0]
        edge = bias / lengths
        density = np.exp(-(edge**2) / 2) / np.sqrt(2 * np.pi)
        squares = (lengths**2 + bias**2) * ndtr(edge) + bias * lengths * density  # of a ReLU's output
        sizes = teacher.sizes.real / lengths * np.sqrt(np.abs(squares))
        return mean_square_of_sum(sizes) / 2 + self.noise_in_loss

    @property
    def noise_in_loss(self) -> float:
        """What label noise adds to the default loss."""
        return facts.noise_loss(self.spec) if self.spec and self.loss_name() != "population" else 0

    @cached_property
    def input_scales(self) -> Floats:
        return facts.input_scales(self.spec) if self.spec else np.ones(1)

    @property
    def has_batches(self) -> bool:
        return self.spec is not None and self.spec.data.random_batch > 0

    @property
    def has_complex_labels(self) -> bool:
        return self.spec is not None and self.spec.data.has_complex_labels

    @property
    def activation(self) -> Activation:
        """The student's. Results without a spec tell it by their arrays."""
        return self.spec.student.activation_used if self.spec else ZRELU if "phase" in self else RELU

    def student(self, starts: slice) -> UnitArrays:
        """By start and step."""
        return self._units(self.activation, {name: self[name][starts] for name in PARTS if name in self}, 2)

    def student_at_last_row(self, starts: slice) -> UnitArrays:
        """By start."""
        parts = {name: self.at_last_row(name, starts) for name in PARTS if name in self}
        return self._units(self.activation, parts, 1)

    @cached_property
    def teacher(self) -> UnitArrays | None:
        parts = {name: np.asarray(self[f"teacher_{name}"]) for name in PARTS if f"teacher_{name}" in self}
        if "weights" not in parts:
            return None
        if "phase" in parts:
            return self._units(ZRELU, parts, 0)
        table = self.spec and self.spec.teacher
        return self._units(table.activation_used if table and table.activation else RELU, parts, 0)

    @cached_property
    def comparison(self) -> Comparison:
        return Comparison.of(self)

    def _units(self, activation: Activation, parts: dict[str, Floats], unit_axis: int) -> UnitArrays:
        return UnitArrays.of(activation, self.has_complex_labels, parts, self.input_scales, unit_axis)

    @cached_property
    def teacher_norm(self) -> float | None:
        """The length of its weights times the inputs' scales; for a network, times the outputs too."""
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

    def rounding(self, name: str) -> float:
        """The level under which this loss means nothing."""
        share = facts.rounding_of(self.spec, name) if self.spec else facts.ROUNDING
        return share * (self.label_size**2 if self.teacher_norm else self.silent_loss)

    @property
    def is_neuron(self) -> bool:
        """Whether the weights of a single neuron were recorded."""
        return "weights" in self and self["weights"].ndim == 3

    @property
    def is_network(self) -> bool:
        """Whether the weights of a network were recorded."""
        return "weights" in self and not self.is_neuron

    @property
    def has_two_neurons(self) -> bool:
        """Whether student and teacher are single neurons, whose parameters can be compared."""
        return self.is_neuron and "teacher_weights" in self and self["teacher_weights"].ndim == 1


@np.errstate(all="ignore")  # a diverging start, or labels that are all zero
def judge_together(runs: Sequence[History]) -> None:
    """Find the endings of small runs in one go, since a hundred curves take little longer than one."""
    if len(small := [run for run in runs if run.loss().size <= _SMALL_RUN]) > 1:
        _judge((run, run.loss_name()) for run in small)
        _judge((run, name) for run in small if (name := run.creeping_loss) and name not in run.judged)


def _judge(losses: Iterable[tuple[History, str]]) -> None:
    alike = defaultdict(list)
    for run, name in losses:
        means = run.means(name)
        alike[name, run.steps.tobytes(), means is None].append((run, means and means(slice(None))))
    for (name, _, lacks_means), found in alike.items():
        runs, all_means = zip(*found, strict=True)
        sizes = [len(run.loss(name)) for run in runs]
        ends = Endings.of(
            runs[0].steps,
            np.concatenate([run.loss(name) for run in runs]),
            np.repeat([run.rounding(name) for run in runs], sizes),
            None if lacks_means else np.concatenate(all_means),
            np.repeat(np.arange(len(runs)), sizes),
        )
        for run, bounds in zip(runs, pairwise([0, *accumulate(sizes)]), strict=True):
            run.judged[name] = ends.take(slice(*bounds))


def checked_steps(steps: NDArray[Any], values: Floats) -> Floats:
    steps = steps.astype(float)
    if not values.size or np.count_nonzero(steps[1:] <= steps[:-1]):
        raise BadInput("these results need at least one start, and steps that increase")
    return steps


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
