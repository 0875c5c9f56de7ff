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
from fastneuron.analysis.sources import Results, check_one_loss, holds_sweep, of_each_run, swept_labels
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
    """The fate of each start: converged, dead, collapsed, stalled, diverged or undecided.

    For a sweep it is a DataArray, with "absent" for the starts that a cell lacks.
    """
    if not holds_sweep(results):
        ((_, fates),) = of_each_run(results, fates_of)
        return fates
    return by_start(results, lambda run: _arrays(run, fate=fates_of(run)))["fate"]


def errors(results: Results) -> "xarray.Dataset":
    """How far each start is from its teacher: `phase` or `parameter`, `angle`, `norm`, `output` and `bias`.

    A network's are means over its units, weighted by their size; `unit_angle` and the like have each unit's.
    Its coordinates tell `fit_rate` which starts converged, and how large the samples' error is. In a sweep,
    an error is NaN for the cells that do not have it.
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
    """The first recorded step at which each start's loss is at most `level`; NaN if there is none."""
    level, names = checked_level(level), set()

    def of_run(run: History) -> Result:
        names.add(run.loss_name(loss))
        return _arrays(run, hitting_time=first_steps_under(run, level, loss))

    found = by_start(results, of_run)
    check_one_loss(names)
    return found["hitting_time"]


def _arrays(run: History, **arrays: NDArray[Any]) -> Result:
    """Arrays by start, then perhaps by step and by unit, with the labels of those starts and steps."""
    found = Result({})
    found.add("repeat", ("repeat",), run.repeats)
    for name, values in arrays.items():
        found.add(name, ("repeat", "step", "unit")[: values.ndim], values)
        if values.ndim > 1:
            found.add("step", ("step",), run["step"])
    return found


def of_parameters(results: Any, measure: Callable[[OneRun], Result]) -> "xarray.Dataset":
    """`by_start`, for a measure of the parameters alone. A run then needs no loss, and may be one step."""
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

    labels = swept_labels(results)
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
                kind = np.result_type(*{each[name].dtype for _, each in cells if name in each})
                filler, kind = (ABSENT, kind) if kind.kind in "UO" else (np.nan, np.result_type(kind, float))
                require_memory(math.prod(shape) * kind.itemsize, f"{name} of all cells", ONE_AT_A_TIME)
                stacked[name] = (*places, *axes), np.full(shape, filler, kind)
            rows = [
                np.searchsorted(labels[axis], found[axis]) if axis in labels else np.arange(size)
                for axis, size in zip(axes, values.shape, strict=True)
            ]
            stacked[name][1][cell][np.ix_(*rows)] = values
    return xarray.Dataset(stacked, labels | {key: list(own) for key, own in places.items()})


def _places(labels: list[Any]) -> dict[Any, int]:
    """The place of each label on its axis. A selection of single cells may repeat a label."""
    return {label: place for place, label in enumerate(dict.fromkeys(labels))}
