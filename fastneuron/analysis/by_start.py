"""Arrays with an entry for each start, of one run or of a sweep.

A sweep's arrays have its swept keys as their first dimensions, and are padded as `fastneuron.load` pads it.
"""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastneuron.analysis.fates import fates_of
from fastneuron.analysis.history import History
from fastneuron.analysis.quantities import error_of, first_steps_under
from fastneuron.analysis.request import checked_level
from fastneuron.analysis.sources import (
    Coordinates,
    Results,
    check_one_loss,
    holds_sweep,
    of_each_run,
    swept_labels,
)
from fastneuron.analysis.subjects import sampling_pair
from fastneuron.analysis.units import unit_errors
from fastneuron.exceptions import BadInput
from fastneuron.store import DIVERGED, Result
from fastneuron.store.one_run import NAMES, NO_SPEC, OneRun, one_run
from fastneuron.store.reading import ONE_AT_A_TIME, require_memory

if TYPE_CHECKING:
    import xarray

ABSENT = "absent"  # the fate of a start that a cell does not have


def start_fates(results: Results) -> Any:
    """The fate of each start of a run, as an array of words. `results` is a path, or what `load` gives.

    converged: its loss is rounding, or at the least that can be reached
    dead:      its phases have closed to 0
    collapsed: it is level, and all its units are silent
    stalled:   it is level anywhere else
    diverged:  the engine stopped it, or its loss grew a millionfold
    undecided: it is still moving

    For a sweep it is a DataArray, with "absent" for the starts that a cell lacks. An example:

        converged = results.sel(repeat=start_fates(results) == "converged")
    """
    if not holds_sweep(results):
        ((_, fates),) = of_each_run(results, fates_of)
        return fates
    return by_start(results, lambda run: _arrays(run, fate=fates_of(run)))["fate"]


def errors(results: Results) -> "xarray.Dataset":
    """How far each start is from its teacher, as a Dataset over `repeat`, `step` and any swept keys.

    `results` is a path, or what `load` gives. Only the errors that mean something for the run are there, and
    parameters that give the same output by a known symmetry have the same errors.

    angle:            between the weights and the teacher's, in radians
    norm:             between their lengths
    phase, parameter: from the value that gives the teacher's activation
    bias, output:     of the biases, and of a network's output weights

    A network's sum up its units, each compared with the teacher's unit at the least angle. `unit_angle` and
    the like have each unit's. In a sweep, an error is NaN for the cells that lack it. BadInput is raised if
    there are no errors at all, as without a teacher.

    The coordinates carry each start's fate and its losses, so that `fit_rate(errors(results).angle)` fits the
    converged starts, with an interval that covers the samples' error.
    """
    refusals = []

    def of_run(run: History) -> Result:
        comparison = run.comparison
        refusals.append(comparison.refusal)
        if run.is_network and comparison.names:
            found = unit_errors(run, slice(None))
        else:
            found = {name: error_of(run, name) for name in comparison.names}
        if pair := sampling_pair(run, run.loss_name()):
            found |= {"loss": pair[0][:], "sampled_loss": pair[1][:]}
        return _arrays(run, fate=fates_of(run), **found)

    dataset = by_start(results, of_run)
    if refusals and all(refusals):
        raise BadInput(refusals[0])
    return dataset.set_coords([name for name in ("fate", "loss", "sampled_loss") if name in dataset])


def hitting_times(results: Results, level: float, *, loss: str | None = None) -> "xarray.DataArray":
    """The first recorded step at which each start's loss is at most `level`; NaN if there is none.

    `results` is a path, or what `load` gives. The answer is a DataArray over `repeat` and any swept keys.
    `loss` is "population", "test" or "train"; by default the first of these that was recorded.
    """
    level, names = checked_level(level), set()

    def of_run(run: History) -> Result:
        names.add(run.loss_name(loss))
        return _arrays(run, hitting_time=first_steps_under(run, level, loss))

    found = by_start(results, of_run)
    check_one_loss(names)
    return found["hitting_time"]


def _arrays(run: History, **arrays: NDArray[Any]) -> Result:
    """A Result of arrays by start, then perhaps by step and by unit, with the labels of starts and steps."""
    found = Result({})
    found.add("repeat", ("repeat",), run.repeats)
    for name, values in arrays.items():
        found.add(name, ("repeat", "step", "unit")[: values.ndim], values)
        if values.ndim > 1:
            found.add("step", ("step",), run["step"])
    return found


def of_parameters(results: Any, measure: Callable[[OneRun], Result]) -> "xarray.Dataset":
    """Like `by_start`, for a measure of the parameters alone. One run needs no loss, and may be one step."""
    if not holds_sweep(results):
        with one_run(results, "") as run:
            return measure(run).to_xarray()

    def of_cell(run: History) -> Result:
        if not run.spec:
            raise BadInput(NO_SPEC)
        arrays = {name: run[name] for name in NAMES if name in run}
        diverged = run["outcome"] == DIVERGED if "outcome" in run else np.zeros(len(run.repeats), bool)
        return measure(OneRun(run.spec, arrays, run["step"], run.repeats, diverged))

    return by_start(results, of_cell)


def by_start(results: Results, measure: Callable[[History], Result]) -> "xarray.Dataset":
    """What `measure` finds in one run, or in all cells of a sweep, as one data set."""
    import xarray

    cells = list(of_each_run(results, measure))
    if not holds_sweep(results):
        ((_, found),) = cells
        return xarray.Dataset({name: (axes, found[name]) for name, axes in found.dimensions.items()})
    return _stacked(cells, swept_labels(results))


def _stacked(cells: list[tuple[Coordinates, Result]], labels: dict[str, NDArray[Any]]) -> "xarray.Dataset":
    """The cells' arrays as one data set, with the swept keys that `labels` has as its first dimensions."""
    import xarray

    places = {key: _places(own.tolist()) for key, own in labels.items() if own.ndim}
    for axis in ("repeat", "step"):
        if own := [found[axis] for _, found in cells if axis in found]:
            labels[axis] = np.unique(np.concatenate(own))
    sizes: dict[str, int] = {}  # An axis without labels is as long as in the cell where it is longest.
    for _, found in cells:
        for name, axes in found.dimensions.items():
            for axis, size in zip(axes, found[name].shape, strict=True):
                sizes[axis] = len(labels[axis]) if axis in labels else max(size, sizes.get(axis, 0))

    stacked: dict[str, tuple[tuple[str, ...], NDArray[Any]]] = {}
    for coordinates, found in cells:
        cell = tuple(own[coordinates[key]] for key, own in places.items())
        for name, axes in found.dimensions.items():
            if name in labels:
                continue
            values = found[name]
            if name not in stacked:
                shape = (*map(len, places.values()), *(sizes[axis] for axis in axes))
                filler, kind = _padding(name, cells)
                require_memory(math.prod(shape) * kind.itemsize, f"{name} of all cells", ONE_AT_A_TIME)
                stacked[name] = (*places, *axes), np.full(shape, filler, kind)
            rows = [
                np.searchsorted(labels[axis], found[axis]) if axis in labels else np.arange(size)
                for axis, size in zip(axes, values.shape, strict=True)
            ]
            stacked[name][1][cell][np.ix_(*rows)] = values
    return xarray.Dataset(stacked, labels | {key: list(own) for key, own in places.items()})


def _padding(name: str, cells: list[tuple[Coordinates, Result]]) -> tuple[Any, np.dtype[Any]]:
    """The value that fills the gaps of a stacked array, and a type that holds it and every cell's values."""
    kind = np.result_type(*{found[name].dtype for _, found in cells if name in found})
    return (ABSENT, kind) if kind.kind in "UO" else (np.nan, np.result_type(kind, float))


def _places(labels: list[Any]) -> dict[Any, int]:
    """The place of each label on its axis. A selection of single cells may repeat a label."""
    return {label: place for place, label in enumerate(dict.fromkeys(labels))}
