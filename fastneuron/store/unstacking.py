"""Each run out of a stacked sweep again, as its own file would load. This undoes `stacking.py`.

The sweep may be any selection that a user made with xarray, so any axis or array may be gone. Where the
arrays that mark a cell's own starts, steps and arrays are gone, its numbers that are not NaN tell instead.
"""

import json
import re
import string
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
from numpy.typing import NDArray

from fastneuron.arrays import Flags
from fastneuron.exceptions import BadInput
from fastneuron.store.layout import FORMAT_VERSION, RUN_FORMAT, outcome_flags
from fastneuron.store.padded import CellRegion, read_region
from fastneuron.store.reading import Result
from fastneuron.store.stacking import ABSENT, NOT_OF_A_RUN, PADDED, PROVENANCE

if TYPE_CHECKING:
    import xarray

# Each array with its axes. One of a collected file may still be on disk.
Variables = Mapping[str, tuple[tuple[str, ...], NDArray[Any] | h5py.Dataset]]
# Each run with its coordinates, which are the values of the swept keys.
Runs = Iterator[tuple[dict[str, Any], Result]]
Cells = Iterator[tuple[dict[str, Any], "xarray.Dataset"]]
_Masks = dict[str, Flags]  # by the names of their axes


def is_sweep(results: "Result | xarray.Dataset") -> bool:
    if not hasattr(results, "attrs"):
        raise BadInput(f"results are what fastneuron.load(path) gives, not a {type(results).__name__}")
    return "swept" in results.attrs


def loaded_cells(dataset: "xarray.Dataset") -> Cells:
    """The coordinates and the run of each cell of a loaded result."""
    if not is_sweep(dataset):
        yield {}, dataset
        return
    yield from as_datasets(runs_of(dataset))


def as_datasets(runs: Runs) -> Cells:
    return ((coordinates, as_dataset(run)) for coordinates, run in runs)


def as_dataset(run: Result) -> "xarray.Dataset":
    return run.to_xarray().set_coords(PADDED)


def runs_of(dataset: "xarray.Dataset") -> Runs:
    """The cells of a loaded sweep. A selection's arrays keep the axes that it left them, in its order."""
    # Plain arrays from here on: indexing a Dataset once for each cell would take most of the time.
    variables = {str(name): (tuple(map(str, v.dims)), v.values) for name, v in dataset.variables.items()}
    yield from unstacked(variables, dataset.attrs["swept"])


def unstacked(variables: Variables, swept: str) -> Runs:
    """The cells that have a result in these arrays. `swept` is the sweep's attribute: its keys, as JSON."""
    slots = {
        name: {cell: slot for slot, cell in enumerate(np.ravel(values))}
        for name, (_, values) in variables.items()
        if name.endswith("_cell")
    }
    keys = [key for key in json.loads(swept) if key in variables]
    needed = [*PADDED, "cell"] if slots else PADDED
    if lacking := [name for name in needed if name not in variables]:
        raise BadInput(f"this sweep lacks {', '.join(lacking)}; keep that when you select from it")
    grid = {key: len(variables[key][1]) for key in keys if variables[key][0] == (key,)}
    if "cell" in variables:  # its axes also follow a selection of single cells
        grid = dict(zip(variables["cell"][0], variables["cell"][1].shape, strict=True))
    for index in np.ndindex(*grid.values()):
        cell = _Cell(variables, slots, dict(zip(grid, index, strict=True)))
        if run := cell.run():
            yield {key: cell.value(key) for key in keys}, run


class _Cell:
    """One cell of a stacked sweep, at the index `place` along each axis of the grid.

    An array that is stacked once for each shape has an axis `NAME_cell` instead of the grid's. `slots` has,
    for each such axis, the index along it of each cell's name.
    """

    def __init__(self, variables: Variables, slots: dict[str, dict[str, int]], place: dict[str, int]) -> None:
        self._variables, self._slots, self._place = variables, slots, place

    def value(self, name: str) -> Any:
        """This cell's entry in an array that has one for each cell."""
        axes, values = self._variables[name]
        if self._place.keys() >= set(axes) and isinstance(values, np.ndarray):  # This is far quicker.
            return values.item(*[self._place[axis] for axis in axes])
        return self._values_in(name)[1].item()

    def run(self) -> Result | None:
        """The cell's run, or None if the sweep holds none of its numbers."""
        if not (held := self._held()):
            return None
        own = self._own(held)
        if "arrays" not in self._variables and not all(kept.any() for kept in own.values()):
            return None
        told = {key: self.value(key) for key in ("spec", "state", *PROVENANCE) if key in self._variables}
        attrs = {"format": RUN_FORMAT, "format_version": FORMAT_VERSION}
        run = Result(attrs | {k: v for k, v in told.items() if v}, array_attrs={"outcome": outcome_flags()})
        for name in [*PADDED, *held]:
            axes, values = self._values_in(name, own)
            for axis in (axis for axis in axes if axis not in own):
                run.add(_plain(axis), (_plain(axis),), np.asarray(self._variables[axis][1]))
            run.add(_own_name(name, self._variables[name][0]), tuple(map(_plain, axes)), values)
        return run

    def _held(self) -> list[str]:
        """The names of the arrays that hold this cell's numbers."""
        if "arrays" in self._variables:
            listed = self.value("arrays").split()
            return [name for name in listed if name in self._variables and self._has_place_in(name)]
        names = [name for name, (axes, _) in self._variables.items() if _is_of_a_run(name, axes)]
        return [
            name
            for name in names
            if self._has_place_in(name) and not np.isnan(self._values_in(name)[1]).all()
        ]

    def _has_place_in(self, name: str) -> bool:
        return f"{name}_cell" not in self._slots or self.value("cell") in self._slots[f"{name}_cell"]

    def _own(self, held: list[str]) -> _Masks:
        """For `repeat` and for `step`, a mask of this cell's own. `held` are the arrays with its numbers."""
        own = {}
        for axis, mark, absent in (("repeat", "outcome", ABSENT), ("step", "recorded", False)):
            if mark in self._variables:
                own[axis] = self._values_in(mark)[1] != absent
                continue
            label_axes, labels = self._variables[axis]
            own[axis] = np.full(labels.shape, not label_axes)  # A single one that was selected is kept.
            for axes, values in (self._values_in(name) for name in held):
                if axis in axes and values.dtype.kind == "f":
                    own[axis] |= ~np.isnan(values).all(tuple(n for n, a in enumerate(axes) if a != axis))
        return own

    def _values_in(self, name: str, own: _Masks | None = None) -> tuple[tuple[str, ...], NDArray[Any]]:
        """This cell's values in an array, after the axes that remain. The masks in `own` cut its padding."""
        all_axes, values = self._variables[name]
        place, own = self._place, own or {}
        if (by_shape := f"{name}_cell") in self._slots:
            place = {by_shape: self._slots[by_shape][self.value("cell")]}
        axes = tuple(axis for axis in all_axes if axis not in place)
        if isinstance(values, h5py.Dataset):
            cut = own.keys() & axes
            repeats = int(own["repeat"].sum()) if "repeat" in cut else None
            rows = np.flatnonzero(own["step"]) if "step" in cut else None
            cell = tuple(place[axis] for axis in all_axes if axis in place)
            return axes, read_region(values, CellRegion(cell, repeats, rows))
        values = values[(*(place.get(axis, slice(None)) for axis in all_axes), ...)]
        for number, axis in enumerate(axes):
            if axis in own:
                values = values.compress(own[axis], number)
        return axes, values


def _is_of_a_run(name: str, axes: tuple[str, ...]) -> bool:
    """Whether a sweep's array holds its runs' numbers, and is not an axis or a fact of the cells."""
    if name in (*PADDED, *NOT_OF_A_RUN):
        return False
    is_constant = name.startswith(("teacher_", "loss_of_silence")) and axes != (name,)
    return is_constant or any(axis in PADDED for axis in axes)


@lru_cache(1024)
def _own_name(name: str, axes: tuple[str, ...]) -> str:
    """The name of a stacked array without the shape that it may end in: `weights` for `weights_input10`."""
    shapes = "|".join(re.escape(f"_{axis}") for axis in axes if axis != _plain(axis))
    return re.sub(f"({shapes})+$", "", name)


def _plain(axis: str) -> str:
    """The name of an axis without the size that it may end in: `input` for `input10`."""
    return axis.rstrip(string.digits)
