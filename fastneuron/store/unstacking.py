"""Each run out of a stacked sweep again."""

import json
import re
import string
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
from numpy.typing import NDArray

from fastneuron.exceptions import BadInput
from fastneuron.store.layout import FORMAT_VERSION, RUN_FORMAT, outcome_flags
from fastneuron.store.padded import CellRegion, read_region
from fastneuron.store.reading import Result
from fastneuron.store.stacking import ABSENT, NOT_OF_A_RUN, PADDED, PROVENANCE

if TYPE_CHECKING:
    import xarray

# Each array with its axes. One of a collected file may still be on disk.
Variables = Mapping[str, tuple[tuple[str, ...], NDArray[Any] | h5py.Dataset]]
Runs = Iterator[tuple[dict[str, Any], Result]]
Cells = Iterator[tuple[dict[str, Any], "xarray.Dataset"]]


def is_sweep(results: "Result | xarray.Dataset") -> bool:
    if not hasattr(results, "attrs"):
        raise BadInput(f"results are what fastneuron.load(path) gives, not a {type(results).__name__}")
    return "swept" in results.attrs


def cells_of(dataset: "xarray.Dataset") -> Cells:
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
    def __init__(self, variables: Variables, slots: dict[str, dict[str, int]], place: dict[str, int]) -> None:
        self._variables, self._slots, self._place = variables, slots, place

    def value(self, name: str) -> Any:
        axes, values = self._variables[name]
        if self._place.keys() >= set(axes) and isinstance(values, np.ndarray):  # It is far quicker.
            return values.item(*[self._place[axis] for axis in axes])
        return self._share_of(name, {})[1].item()

    def run(self) -> Result | None:
        if not (held := self._held()):
            return None
        own = self._own(held)
        if "arrays" not in self._variables and not all(kept.any() for kept in own.values()):
            return None
        told = {key: self.value(key) for key in ("spec", "state", *PROVENANCE) if key in self._variables}
        attrs = {"format": RUN_FORMAT, "format_version": FORMAT_VERSION}
        run = Result(attrs | {k: v for k, v in told.items() if v}, array_attrs={"outcome": outcome_flags()})
        for name in [*PADDED, *held]:
            axes, values = self._share_of(name, own)
            for axis in (axis for axis in axes if axis not in own):
                run.add(_plain(axis), (_plain(axis),), np.asarray(self._variables[axis][1]))
            run.add(_own_name(name, self._variables[name][0]), tuple(map(_plain, axes)), values)
        return run

    def _held(self) -> list[str]:
        if "arrays" in self._variables:
            names = [name for name in self.value("arrays").split() if name in self._variables]
        else:
            names = [
                name
                for name, (axes, _) in self._variables.items()
                if name not in (*PADDED, *NOT_OF_A_RUN)
                and (
                    set(PADDED) & set(axes)
                    or (name.startswith(("teacher_", "loss_of_silence")) and axes != (name,))
                )
            ]
        names = [
            name
            for name in names
            if f"{name}_cell" not in self._slots or self.value("cell") in self._slots[f"{name}_cell"]
        ]
        if "arrays" in self._variables:
            return names
        return [name for name in names if not np.isnan(self._share_of(name, {})[1]).all()]

    def _own(self, held: list[str]) -> dict[str, NDArray[np.bool_]]:
        """Which starts and steps are this cell's. Where a selection dropped the marks, those with numbers."""
        own = {}
        for axis, mark, absent in (("repeat", "outcome", ABSENT), ("step", "recorded", False)):
            if mark in self._variables:
                own[axis] = self._share_of(mark, {})[1] != absent
                continue
            own[axis] = np.full(self._variables[axis][1].shape, not self._variables[axis][0])
            for axes, values in (self._share_of(name, {}) for name in held):
                if axis in axes and values.dtype.kind == "f":
                    own[axis] |= ~np.isnan(values).all(tuple(n for n, a in enumerate(axes) if a != axis))
        return own

    def _share_of(self, name: str, own: dict[str, NDArray[np.bool_]]) -> tuple[tuple[str, ...], NDArray[Any]]:
        """This cell's part of a variable, with the axes that remain."""
        all_axes, values = self._variables[name]
        place = self._place
        if (by_shape := f"{name}_cell") in self._slots:
            place = {by_shape: self._slots[by_shape][self.value("cell")]}
        axes = tuple(axis for axis in all_axes if axis not in place)
        if isinstance(values, h5py.Dataset):
            cut = own.keys() & axes
            repeats = int(own["repeat"].sum()) if "repeat" in cut else None
            rows = np.flatnonzero(own["step"]) if "step" in cut else None
            return axes, read_region(
                values, CellRegion(tuple(place[a] for a in all_axes if a in place), repeats, rows)
            )
        values = values[(*(place.get(axis, slice(None)) for axis in all_axes), ...)]
        for number, axis in enumerate(axes):
            if axis in own:
                values = values.compress(own[axis], number)
        return axes, values


@lru_cache(1024)
def _own_name(name: str, axes: tuple[str, ...]) -> str:
    """The name of a stacked array, without the shape that it may end in."""
    shapes = "|".join(re.escape(f"_{axis}") for axis in axes if axis != _plain(axis))
    return re.sub(f"({shapes})+$", "", name)


def _plain(axis: str) -> str:
    return axis.rstrip(string.digits)
