"""What one run recorded, in the same layout whether it comes from a loaded Dataset or from a file."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastneuron.analysis.curves import blocks
from fastneuron.arrays import Floats
from fastneuron.exceptions import BadInput
from fastneuron.spec.values import shown
from fastneuron.store import Result
from fastneuron.store.stored_spec import stored_spec

if TYPE_CHECKING:
    import xarray

LOSSES = ("population", "test", "train")  # The first of these that a run has is its default loss.


class RunArrays:
    """A run's arrays by name. Only `step` and one loss are required, and `spec` is None if it was lost.

    A recorded array has the axes (repeat, step, ...). It may be on disk, so it is only ever sliced.
    """

    def __init__(self, results: "Result | xarray.Dataset") -> None:
        self._arrays = results.arrays if isinstance(results, Result) else plain_arrays(results)
        self.losses = [name for name in LOSSES if f"{name}_loss" in self]
        if "step" not in self or not self.losses:
            raise BadInput("these results lack `step`, or all of population_loss, test_loss and train_loss")
        self.steps = self["step"].astype(float)
        if not self.loss().size or np.count_nonzero(self.steps[1:] <= self.steps[:-1]):
            raise BadInput("these results need at least one start, and steps that increase")
        self.repeats = np.atleast_1d(self["repeat"]) if "repeat" in self else np.arange(len(self.loss()))
        self.spec = stored_spec(results.attrs["spec"]) if "spec" in results.attrs else None

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._arrays[name]

    def by_blocks(self, of_starts: Callable[[slice], NDArray[Any]]) -> NDArray[Any]:
        """Call `of_starts` on a few starts at a time, to bound the memory, and join what it returns."""
        return np.concatenate([of_starts(some) for some in blocks(len(self.repeats), len(self.steps))])

    def loss_name(self, asked: str | None = None) -> str:
        """The name in LOSSES of the loss that was asked for, which the run must have, or of its default."""
        name = self.losses[0] if asked is None else str(asked).removesuffix("_loss")
        if name not in self.losses:
            raise BadInput(f"this result has no {shown(asked)} loss; choose {' or '.join(self.losses)}")
        return name

    def loss(self, name: str | None = None) -> Floats:
        return self[f"{self.loss_name(name)}_loss"]

    @cached_property
    def first_loss(self) -> Floats:
        """Each start's default loss in the first row."""
        return self.by_blocks(lambda some: self.loss()[some][:, 0].copy())

    def means(self, name: str) -> Callable[[slice], Floats] | None:
        """A function that gives some starts' means of this loss between rows, if those were recorded.

        A last row with few steps is averaged together with the row before it.
        """
        if (recorded := self._arrays.get(f"mean_{name}_loss")) is None:
            return None

        def pooled(some: slice) -> Floats:
            means = recorded[some].copy()
            means[:, -1] = np.average(means[:, -2:], axis=1, weights=np.diff(self.steps[-3:]))
            return means

        return pooled if self._has_short_last_row else recorded.__getitem__

    @property
    def steps_of_means(self) -> Floats:
        """For each row, the middle of the steps that `means` averages."""
        firsts = np.append(self.steps[0], self.steps[:-1] + 1)
        if self._has_short_last_row:
            firsts[-1] = firsts[-2]
        return (firsts + self.steps) / 2

    @cached_property
    def _has_short_last_row(self) -> bool:
        """Whether the last row is so close to the one before that its own mean could miss every spike."""
        gaps = np.diff(self.steps[-3:])
        return len(gaps) == 2 and bool(gaps[1] < gaps[0] / 2)

    @property
    def has_batches(self) -> bool:
        """Whether each step sees a random batch, and not all of one data set."""
        return self.spec is not None and self.spec.data.random_batch > 0

    @property
    def has_complex_labels(self) -> bool:
        return self.spec is not None and self.spec.data.has_complex_labels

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
        """Whether student and teacher are both single neurons, whose parameters can be compared directly."""
        return self.is_neuron and "teacher_weights" in self and self["teacher_weights"].ndim == 1


def plain_arrays(dataset: "xarray.Dataset") -> dict[str, NDArray[Any]]:
    """A Dataset's arrays with their axes as in a file, also if the user transposed it or chose one start."""
    if not hasattr(dataset, "data_vars"):
        raise BadInput(f"results are what fastneuron.load gives, not a {type(dataset).__name__}")
    if "step" not in dataset.dims:
        raise BadInput("these results have no dimension `step`; select a range of steps, not one")
    arrays = {}
    for name, variable in dataset.variables.items():
        is_by_start = name == "outcome" or (name != "step" and "step" in variable.dims)
        if is_by_start and "repeat" not in variable.dims:  # One start was selected.
            variable = variable.set_dims(("repeat", *variable.dims))
        leading = tuple(axis for axis in ("repeat", "step") if axis in variable.dims)
        if variable.dims[: len(leading)] != leading:
            variable = variable.transpose(*leading, ...)
        arrays[str(name)] = variable.values
        if str(name).endswith("_loss") and variable.ndim != 2:
            raise BadInput(f"{name} has the dimensions {variable.dims}; it must have repeat and step alone")
    return arrays
