"""Many runs as one data set with the swept keys as dimensions.

Runs are padded with NaN to the union of their steps and the most repeats. An array whose other axes
differ between cells is stacked once for each shape, as `weights_input10`, over just the cells that have it.
"""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastneuron.store.layout import FORMAT_VERSION, OUTCOMES, SWEEP_FORMAT, outcome_flags
from fastneuron.store.reading import Result, require_memory

ABSENT = -1  # the outcome of a start that a cell does not have
_PADDED = ("repeat", "step")
_FILLERS = {"rows_done": 0, "outcome": ABSENT}
PROVENANCE = ("host", "device", "data_digest", "fastneuron_version", "numba_version", "numpy_version")


class _Form(NamedTuple):
    """An array as some cells have it."""

    name: str
    padded: tuple[str, ...]
    own_axes: tuple[tuple[str, int], ...]


def stack(
    labels: Mapping[str, Sequence[Any]],
    runs: Sequence[Result | None],
    facts: Mapping[str, Sequence[Any]],
    path: Path,
) -> Result:
    """`runs` and each of `facts` (`cell`, the names, among them) list the cells in C order over `labels`."""
    swept, grid = tuple(labels), tuple(map(len, labels.values()))
    present = {number: run for number, run in enumerate(runs) if run is not None}
    steps = np.unique(np.concatenate([np.empty(0, np.int64), *(run["step"] for run in present.values())]))
    sizes = {"repeat": max((len(run["repeat"]) for run in present.values()), default=0), "step": len(steps)}
    forms = _cells_by_form(present)
    shapes_of = Counter(form.name for form in forms)
    shapes = {
        form: (
            len(runs) if shapes_of[form.name] == 1 else len(cells),
            *(sizes[axis] for axis in form.padded),
            *(size for _, size in form.own_axes),
        )
        for form, cells in forms.items()
    }
    require_memory(8 * sum(map(math.prod, shapes.values())), path, "load its cells' files one at a time")

    attrs = {"format": SWEEP_FORMAT, "format_version": FORMAT_VERSION, "swept": json.dumps(swept)}
    stacked = Result(attrs, array_attrs={"outcome": outcome_flags(("absent", *OUTCOMES), ABSENT)})
    for key, values in labels.items():
        stacked.add(key, (key,), _array_of(values))
    stacked.add("repeat", ("repeat",), np.arange(sizes["repeat"]))
    stacked.add("step", ("step",), steps)
    for name, filler in _FILLERS.items():  # replaced below, unless no cell has begun
        stacked.add(name, (*swept, "repeat"), np.full((*grid, sizes["repeat"]), filler))
    rows = {number: np.searchsorted(steps, run["step"]) for number, run in present.items()}
    held: list[list[str]] = [[] for _ in runs]
    for form, cells in forms.items():
        alike = shapes_of[form.name] == 1
        array = np.full(shapes[form], _FILLERS.get(form.name, np.nan), present[cells[0]][form.name].dtype)
        own = {axis if alike else f"{axis}{size}": size for axis, size in form.own_axes}
        name = form.name if alike else "_".join([form.name, *own])
        for slot, number in zip(cells if alike else range(len(cells)), cells, strict=True):
            place: dict[str, Any] = {"repeat": slice(len(present[number]["repeat"])), "step": rows[number]}
            array[slot, ...][tuple(place[axis] for axis in form.padded)] = present[number][form.name]
            held[number].append(name)
        for axis, size in own.items():
            stacked.add(axis, (axis,), np.arange(size))
        if alike:
            stacked.add(name, (*swept, *form.padded, *own), array.reshape(grid + array.shape[1:]))
        else:
            stacked.add(f"{name}_cell", (f"{name}_cell",), _array_of([facts["cell"][n] for n in cells]))
            stacked.add(name, (f"{name}_cell", *form.padded, *own), array)

    recorded = np.zeros((len(runs), len(steps)), bool)
    for number, own_rows in rows.items():
        recorded[number, own_rows] = True
    stacked.add("recorded", (*swept, "step"), recorded.reshape(*grid, len(steps)))
    origins = {key: [str(run.attrs.get(key, "")) if run else "" for run in runs] for key in PROVENANCE}
    for name, values in {**facts, "arrays": [" ".join(names) for names in held], **origins}.items():
        stacked.add(name, swept, _array_of(values).reshape(grid))
    return stacked


def _cells_by_form(runs: Mapping[int, Result]) -> dict[_Form, list[int]]:
    forms = defaultdict(list)
    for number, run in runs.items():
        for name, axes in run.dimensions.items():
            if axes != (name,):
                padded = tuple(axis for axis in axes if axis in _PADDED)
                own = tuple(zip(axes, run[name].shape, strict=True))[len(padded) :]
                forms[_Form(name, padded, own)].append(number)
    return forms


def _array_of(values: Sequence[Any]) -> NDArray[Any]:
    return np.array(values, object if isinstance(values[0], str) else None)
