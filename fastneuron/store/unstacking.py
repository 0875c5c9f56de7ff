"""Each run out of a loaded sweep again."""

import json
import re
import string
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from fastneuron.errors import BadInput
from fastneuron.store.layout import FORMAT_VERSION, RUN_FORMAT, outcome_flags
from fastneuron.store.reading import Result
from fastneuron.store.stacking import ABSENT, PROVENANCE

if TYPE_CHECKING:
    import xarray


def is_sweep(results: "Result | xarray.Dataset") -> bool:
    if not hasattr(results, "attrs"):
        raise BadInput(f"results are what fastneuron.load(path) gives, not a {type(results).__name__}")
    return "swept" in results.attrs


def cells_of(dataset: "xarray.Dataset") -> Iterator[tuple[dict[str, Any], "xarray.Dataset"]]:
    """The coordinates and the run of each cell that has a result, also after `.sel` or `.isel`.

    A run is as its own file would load, with its own steps, repeats, weights and teacher, and
    `state` among its attributes. A single run counts as one cell without coordinates.
    """
    if not is_sweep(dataset):
        yield {}, dataset
        return
    if lacking := {"cell", "arrays", "state", "spec", "recorded", "outcome"} - set(dataset.variables):
        raise BadInput(
            f"this sweep lacks {', '.join(sorted(lacking))}; select cells with .sel, and drop nothing"
        )
    # Plain arrays from here on: indexing a Dataset once for each cell would take most of the time.
    variables = {str(name): (tuple(map(str, v.dims)), v.values) for name, v in dataset.variables.items()}
    slots = {
        name: {cell: slot for slot, cell in enumerate(np.ravel(values))}
        for name, (_, values) in variables.items()
        if name.endswith("_cell")
    }
    keys = [key for key in json.loads(dataset.attrs["swept"]) if key in variables]
    swept, names = variables["cell"]
    for index in np.ndindex(names.shape):
        cell = _Cell(variables, dict(zip(swept, index, strict=True)))
        if cell.value("arrays"):
            yield (
                {key: cell.value(key) for key in keys},
                cell.run(slots).to_xarray().set_coords(["repeat", "step"]),
            )


class _Cell:
    def __init__(self, variables: dict[str, tuple[tuple[str, ...], Any]], place: dict[str, int]) -> None:
        self._variables, self._place = variables, place

    def part(self, name: str, **more: int) -> tuple[tuple[str, ...], Any]:
        """This cell's part of a variable, with the axes that remain."""
        axes, values = self._variables[name]
        place = self._place | more
        index = tuple(place.get(axis, slice(None)) for axis in axes)
        return tuple(axis for axis in axes if axis not in place), values[(*index, ...)]

    def value(self, name: str) -> Any:
        return self.part(name)[1].item()

    def run(self, slots: dict[str, dict[str, int]]) -> Result:
        told = {key: self.value(key) for key in ("spec", "state", *PROVENANCE) if key in self._variables}
        attrs = {"format": RUN_FORMAT, "format_version": FORMAT_VERSION} | {
            k: v for k, v in told.items() if v
        }
        run = Result(attrs, array_attrs={"outcome": outcome_flags()})
        own = {"repeat": self.part("outcome")[1] != ABSENT, "step": self.part("recorded")[1].astype(bool)}
        held = [name for name in self.value("arrays").split() if name in self._variables]
        for name in ["repeat", "step", *held]:
            by_shape = f"{name}_cell"
            slot = slots[by_shape].get(self.value("cell")) if by_shape in slots else 0
            if slot is None:
                continue
            axes, values = self.part(name, **{by_shape: slot})
            for number, axis in enumerate(axes):
                if axis in own:
                    values = values.compress(own[axis], number)
                else:
                    run.add(_plain(axis), (_plain(axis),), self._variables[axis][1])
            run.add(re.sub(r"(_[a-z]+\d+)+$", "", name), tuple(map(_plain, axes)), values)
        return run


def _plain(axis: str) -> str:
    return axis.rstrip(string.digits)
