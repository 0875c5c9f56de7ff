"""The results in a sweep's folder or collected file, a cell at a time."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fastneuron.arguments import checked_path
from fastneuron.store import Result, unstacking
from fastneuron.store.alike import AlikeReader
from fastneuron.store.header import Header, header_of
from fastneuron.store.reading import (
    in_batches,
    is_collected,
    lazy_arrays,
    read_dataset,
)
from fastneuron.sweep.folder import Cell, Sweep, coordinates_text
from fastneuron.sweep.status import CellStatus, cell_status

if TYPE_CHECKING:
    import xarray

logger = logging.getLogger("fastneuron")

_MOST_NAMED = 5


def cells_of(results: "xarray.Dataset | str | os.PathLike[str]") -> unstacking.Cells:
    """Iterate over the cells of a sweep that have a result, as pairs of coordinates and data set.

    `results` is a loaded sweep, also after `.sel` or `.isel`, or the path of a sweep's folder or collected
    file. From a path, only one cell, or a megabyte of small ones, is in memory at a time. Each data set is as
    the cell's own file would load, with its own steps, repeats, weights and teacher, and has `state` among
    its attributes. A single run counts as one cell without coordinates.

        for coordinates, run in fn.cells_of("results"):
            print(coordinates["seed"], run.weights.shape)
    """
    if not isinstance(results, str | os.PathLike):
        return unstacking.loaded_cells(results)
    path = checked_path("the result", results)
    if path.is_dir():
        runs = chain.from_iterable(runs_in_folder(Sweep.read(path)))
        return ((coordinates, run.to_xarray()) for coordinates, run in runs)
    if is_collected(path):
        return unstacking.as_datasets(runs_in_file(path))
    return unstacking.loaded_cells(read_file(path))


def read_file(path: Path) -> "xarray.Dataset":
    """A run, a collected sweep or a saved copy of either, with a warning if cells are not done."""
    dataset = read_dataset(path)
    if "state" in dataset.variables:
        labels = {str(key): dataset[key].values.tolist() for key in dataset["state"].dims}
        warn_of_unfinished(labels, dataset["state"].values, path)
    return dataset


def runs_in_folder(sweep: Sweep) -> Iterator[list[tuple[dict[str, Any], Result]]]:
    """The coordinates and run of each cell with a result, in batches; then a warning if some are not done."""
    states = []
    for batch in read_cells(sweep.cells):
        for status, run in batch:
            states.append(status.state)
            if run:
                run.attrs["state"] = status.state
        yield [(dict(status.coordinates), run) for status, run in batch if run]
        del batch, run  # They are freed before the next are read.
    shape = [len(labels) for labels in sweep.dimensions.values()]
    warn_of_unfinished(sweep.dimensions, np.reshape(states, shape), sweep.folder)


def runs_in_file(path: Path) -> unstacking.Runs:
    """The coordinates and run of each cell of a collected sweep, with a warning if some are not done."""
    with lazy_arrays(path) as (attrs, variables):
        keys, states = variables["state"]
        warn_of_unfinished({key: variables[key][1].tolist() for key in keys}, states, path)
        yield from unstacking.unstacked(variables, attrs["swept"])


def read_cells(cells: Iterable[Cell]) -> Iterator[list[tuple[CellStatus, Result | None]]]:
    """Each cell's status and run, in batches."""
    reader = AlikeReader()
    return in_batches(_read_cell(cell, reader) for cell in cells)


def _read_cell(cell: Cell, reader: AlikeReader) -> tuple[CellStatus, Result | None]:
    """The cell's status, and its run if it has one. Both come from one reading, so that they agree."""
    run = None

    def read(file: Path, expected: str) -> Header:
        nonlocal run
        run = reader.run(file, expected)
        return header_of(file, run.attrs, run["outcome"], run["rows_done"])

    status = cell_status(cell, read)
    return status, run if status.outcomes else None


def warn_of_unfinished(labels: Mapping[str, Sequence[Any]], states: Any, path: Path) -> None:
    """Name the first few cells that are not done. `states` has an axis for each key of `labels`."""
    if not len(unfinished := np.argwhere(states != "done")):
        return
    named = [
        f"{coordinates_text({key: labels[key][n] for key, n in zip(labels, index, strict=True)})} "
        f"({states[tuple(index)]})"
        for index in unfinished[:_MOST_NAMED]
    ]
    if len(unfinished) > _MOST_NAMED:
        named.append("and more, which `fastneuron status` lists")
    logger.warning(
        "%s: %d of %d cells are not done, and hold NaN for the rows they lack: %s",
        *(path, len(unfinished), states.size, "; ".join(named)),
    )
