"""The results in a sweep's folder or collected file, a cell at a time."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fastneuron.arguments import checked_path
from fastneuron.store import Result, read_result, unstacking
from fastneuron.store.header import Header, header_of
from fastneuron.store.reading import (
    is_collected,
    lazy_arrays,
    read_dataset,
)
from fastneuron.sweep.folder import Cell, Sweep, describe
from fastneuron.sweep.status import CellStatus, cell_status

if TYPE_CHECKING:
    import xarray

logger = logging.getLogger("fastneuron")

_MOST_NAMED = 5


def cells_of(results: "xarray.Dataset | str | os.PathLike[str]") -> unstacking.Cells:
    """The coordinates and the run of each cell that has a result.

    `results` is a loaded sweep, also after `.sel` or `.isel`, or the path of a sweep's folder or collected
    file, of which only one cell at a time is then in memory. A run is as its own file would load, with its
    own steps, repeats, weights and teacher, and `state` among its attributes. A single run counts as one
    cell without coordinates.
    """
    if not isinstance(results, str | os.PathLike):
        return unstacking.cells_of(results)
    path = checked_path("the result", results)
    if path.is_dir():
        return ((coordinates, run.to_xarray()) for coordinates, run in runs_in_folder(Sweep.read(path)))
    return _cells_in_file(path) if is_collected(path) else unstacking.cells_of(read_file(path))


def read_file(path: Path) -> "xarray.Dataset":
    """A run, a collected sweep or a saved copy of either, with a warning if cells are not done."""
    dataset = read_dataset(path)
    if "state" in dataset.variables:
        labels = {str(key): dataset[key].values.tolist() for key in dataset["state"].dims}
        warn_of_unfinished(labels, dataset["state"].values, path)
    return dataset


def runs_in_folder(sweep: Sweep) -> Iterator[tuple[dict[str, Any], Result]]:
    states = []
    for cell in sweep.cells:
        status, run = read_cell(cell)
        states.append(status.state)
        if run:
            run.attrs["state"] = status.state
            yield dict(cell.coordinates), run
        del run  # before the next is read
    shape = [len(labels) for labels in sweep.dimensions.values()]
    warn_of_unfinished(sweep.dimensions, np.reshape(states, shape), sweep.folder)


def _cells_in_file(path: Path) -> unstacking.Cells:
    with lazy_arrays(path) as (attrs, variables):
        keys, states = variables["state"]
        warn_of_unfinished({key: variables[key][1].tolist() for key in keys}, states, path)
        yield from unstacking.unstacked(variables, attrs["swept"])


def read_cell(cell: Cell) -> tuple[CellStatus, Result | None]:
    """From one reading of its file, so that the state describes these very rows."""
    run = None

    def read(file: Path) -> Header:
        nonlocal run
        run = read_result(file, copies=False)
        return header_of(file, run.attrs, run["outcome"], run["rows_done"])

    status = cell_status(cell, read)
    return status, run if status.outcomes else None


def warn_of_unfinished(labels: Mapping[str, Sequence[Any]], states: Any, path: Path) -> None:
    if not len(unfinished := np.argwhere(states != "done")):
        return
    named = [
        f"{describe({key: labels[key][n] for key, n in zip(labels, index, strict=True)})} "
        f"({states[tuple(index)]})"
        for index in unfinished[:_MOST_NAMED]
    ]
    if len(unfinished) > _MOST_NAMED:
        named.append("and more, which `fastneuron status` lists")
    logger.warning(
        "%s: %d of %d cells are not done, and hold NaN for the rows they lack: %s",
        *(path, len(unfinished), states.size, "; ".join(named)),
    )
