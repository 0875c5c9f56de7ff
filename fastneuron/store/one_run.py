"""One run's parameters, from a path, a loaded run, a selection of one, or a sweep narrowed to one cell.

A file's rows stay on disk until they are asked for, so one row of a large result is quick to get.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastneuron.arguments import checked_path
from fastneuron.arrays import Flags, Floats, Integers
from fastneuron.exceptions import BadInput
from fastneuron.spec import Spec
from fastneuron.spec.tables import Student, Teacher
from fastneuron.store.layout import DIVERGED
from fastneuron.store.reading import Result, opened, read_array, read_dataset
from fastneuron.store.unstacking import is_sweep, loaded_cells

if TYPE_CHECKING:
    import xarray

RunResults: TypeAlias = "xarray.Dataset | Result | str | os.PathLike[str]"

PARTS = ("weights", "output_weights", "phase", "parameter", "bias")  # the names of a model's arrays
NAMES = (*PARTS, *(f"teacher_{name}" for name in PARTS))  # the student's and the teacher's
NO_SPEC = "these results have lost their attribute `spec`; keep the attributes of a result"


def parameter_names(table: Student | Teacher) -> list[str]:
    """The arrays that a result has for such a student or teacher."""
    has = {
        "weights": True,
        "output_weights": table.kind == "network",
        table.activation_used.parameter_name: True,
        "bias": table.bias is not False,
    }
    return [name for name in PARTS if has.get(name)]


@dataclass(frozen=True)
class OneRun:
    """A run's spec, and access to its student's and teacher's parameters."""

    spec: Spec
    arrays: Mapping[str, Any]  # The student's have the axes (repeat, step, ...), and may be on disk.
    steps: Integers
    repeats: Integers  # the starts' numbers, of which a selection may leave some out
    diverged: Flags
    rows_done: Integers | None = None  # of a file, whose later rows may hold anything
    attrs: Mapping[str, Any] = field(default_factory=dict)

    def _array(self, name: str) -> Any:
        if name not in self.arrays:
            raise BadInput(f"these results lack `{name}`; keep it when you select from them")
        return self.arrays[name]

    def rows(self, name: str, starts: slice = slice(None), rows: slice = slice(None)) -> Floats:
        """A part of one of the student's arrays, with NaN in the rows that were not reached."""
        array = self._array(name)
        if name == "weights":
            _check_whole(array.shape[2:], self.spec.student, self.spec)
        part = np.asarray(array[starts, rows], np.float64)
        if self.rows_done is not None:
            part[np.arange(len(self.steps))[rows] >= self.rows_done[starts, None]] = np.nan
        return part

    @cached_property
    def last_rows(self) -> Integers:
        """The last row that each start has, or −1 if it has none."""
        if self.rows_done is not None:
            return self.rows_done - 1
        weights = self._array("weights")
        first_weight = weights[(..., *[0] * (weights.ndim - 2))]
        is_reached = ~np.isnan(first_weight)
        return np.max(np.where(is_reached, np.arange(len(self.steps)), -1), axis=1)

    def student_at(self, rows: Integers, starts: slice = slice(None)) -> dict[str, Floats]:
        """The parameters (repeat, ...) of these starts, each at its own row. The row −1 gives NaN."""
        places = np.arange(len(self.repeats))[starts]
        parts = {}
        for name in parameter_names(self.spec.student):
            parts[name] = part = np.full((len(places), *self._array(name).shape[2:]), np.nan)
            for row in np.unique(rows[rows >= 0]).tolist():
                own = np.flatnonzero(rows == row)
                first_to_last = slice(places[own[0]], places[own[-1]] + 1)  # One read serves them all.
                part[own] = self.rows(name, first_to_last, slice(row, row + 1))[own - own[0], 0]
        return parts

    def teacher(self) -> dict[str, Floats]:
        """The teacher's parameters, by the names in PARTS."""
        if not (table := self.spec.teacher):
            raise BadInput("this run has no teacher: its labels come from data.file")
        parts = {name: np.asarray(self._array(f"teacher_{name}")) for name in parameter_names(table)}
        _check_whole(parts["weights"].shape, table, self.spec)
        return parts


def _check_whole(shape: tuple[int, ...], table: Student | Teacher, spec: Spec) -> None:
    """Refuse weights of this shape if a selection has left out some of the model's units or inputs."""
    inputs = 2 * spec.weights_dim
    whole = (table.width, inputs) if table.kind == "network" else (inputs,)
    if shape != whole:
        raise BadInput(
            f"a model's weights have the shape {shape} in these results, and {whole} in their spec; "
            "select only repeats and steps"
        )


@contextmanager
def one_run(results: RunResults, if_sweep: str) -> Iterator[OneRun]:
    """The run in `results`. A sweep of several cells is refused with the words `if_sweep`."""
    if not isinstance(results, str | os.PathLike):
        yield _in_memory(results, if_sweep)
        return
    if (path := checked_path("the result", results)).is_dir():
        raise BadInput(if_sweep)
    with opened(path, copies=True, is_input=True) as file:
        if "checkpoint" not in file:  # It is a collected sweep, or a copy that xarray saved.
            if "swept" in file.attrs and "cell" in file and file["cell"].size > 1:
                raise BadInput(if_sweep)
            yield _in_memory(read_dataset(path), if_sweep)
            return
        # These are read in the reverse of the writer's order, so that what they promise is there.
        outcome, rows_done = read_array(file, "outcome"), read_array(file, "rows_done")
        arrays = {name: file[name] for name in NAMES if name in file}
        steps, repeats = read_array(file, "step"), np.arange(len(outcome))
        attrs = dict(file.attrs)
        yield OneRun(_spec_in(attrs), arrays, steps, repeats, outcome == DIVERGED, rows_done, attrs)


def _in_memory(results: "xarray.Dataset | Result", if_sweep: str) -> OneRun:
    """The run in loaded results, which may be any selection of starts and steps."""
    dataset = results.to_xarray() if isinstance(results, Result) else results
    if not hasattr(dataset, "data_vars"):
        raise BadInput(f"results are a path, or what fastneuron.load gives, not a {type(results).__name__}")
    if is_sweep(dataset):
        if len(cells := list(islice(loaded_cells(dataset), 2))) != 1:
            raise BadInput(if_sweep)
        dataset = cells[0][1]
    if lacking := [axis for axis in ("repeat", "step") if axis not in dataset.coords]:
        raise BadInput(f"these results lack the coordinate `{lacking[0]}`; keep it when you select from them")
    steps, repeats = (np.atleast_1d(dataset[axis].values) for axis in ("step", "repeat"))
    if not (len(steps) and len(repeats)) or np.any(np.diff(steps) <= 0):
        raise BadInput("these results need at least one start, and steps that increase")
    if "part" in dataset.coords and dataset["part"].size != 2:
        raise BadInput(
            "these results lack one `part` of their complex numbers; select only repeats and steps"
        )

    def with_axes(name: str, axes: Iterable[str]) -> NDArray[Any]:
        """An array with these axes first, also where a selection of one start or step has dropped them."""
        variable = dataset[name].variable
        sizes = {axis: dataset[axis].size for axis in axes} | dict(variable.sizes)
        order = (*axes, "unit", "teacher_unit", ...)
        return variable.set_dims(sizes).transpose(*order, missing_dims="ignore").values

    arrays = {
        name: with_axes(name, ("repeat", "step") if name in PARTS else ())
        for name in NAMES
        if name in dataset
    }
    outcome = with_axes("outcome", ["repeat"]) if "outcome" in dataset else np.zeros(len(repeats))
    return OneRun(_spec_in(dataset.attrs), arrays, steps, repeats, outcome == DIVERGED, attrs=dataset.attrs)


def _spec_in(attrs: Mapping[str, Any]) -> Spec:
    if "spec" not in attrs:
        raise BadInput(NO_SPEC)
    return Spec.from_toml(attrs["spec"])
