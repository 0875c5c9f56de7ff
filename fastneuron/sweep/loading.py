"""A run, a sweep's folder or a collected sweep: as one data set, or a cell at a time."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fastneuron.arguments import checked_path
from fastneuron.exceptions import FastneuronError
from fastneuron.store import Result, read_result, unstacking
from fastneuron.store.header import Header, header_of
from fastneuron.store.reading import (
    ONE_AT_A_TIME,
    blank_uncommitted,
    is_collected,
    lazy_arrays,
    read_dataset,
    require_memory,
)
from fastneuron.store.stacking import Outline, Stack
from fastneuron.sweep.folder import Cell, Sweep, describe
from fastneuron.sweep.status import CellStatus, cell_status

if TYPE_CHECKING:
    import xarray

logger = logging.getLogger("fastneuron")

_MOST_NAMED = 5
_KEPT_BYTES = 2**25  # of the cells' rows between the two readings; opening small files takes most of the time


def load(path: str | os.PathLike[str]) -> "xarray.Dataset":
    """A result, read into memory. For a sweep, the swept keys are dimensions.

    It may still be running: rows that are not committed are NaN, and each cell has its `state`.
    """
    path = checked_path("the result", path)
    if path.is_dir():
        return read_any(path).to_xarray()
    dataset = read_dataset(path)
    if "state" in dataset.variables:
        labels = {str(key): dataset[key].values.tolist() for key in dataset["state"].dims}
        _warn_of_unfinished(labels, dataset["state"].values, path)
    return dataset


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
        return _cells_in_folder(Sweep.read(path))
    return _cells_in_file(path) if is_collected(path) else unstacking.cells_of(load(path))


def _cells_in_folder(sweep: Sweep) -> unstacking.Cells:
    states = []
    for cell in sweep.cells:
        status, run = _read_cell(cell)
        states.append(status.state)
        if run:
            run.attrs["state"] = status.state
            yield dict(cell.coordinates), run.to_xarray()
        del run  # before the next is read
    shape = [len(labels) for labels in sweep.dimensions.values()]
    _warn_of_unfinished(sweep.dimensions, np.reshape(states, shape), sweep.folder)


def _cells_in_file(path: Path) -> unstacking.Cells:
    with lazy_arrays(path) as (attrs, variables):
        keys, states = variables["state"]
        _warn_of_unfinished({key: variables[key][1].tolist() for key in keys}, states, path)
        yield from unstacking.unstacked(variables, attrs["swept"])


def read_any(path: Path) -> Result:
    if path.is_dir():
        snapshot = Snapshot(Sweep.read(path))
        require_memory(sum(each.nbytes for each in snapshot.stack.arrays.values()), path, ONE_AT_A_TIME)
        result = snapshot.stack.in_memory(snapshot.runs())
    else:
        result = read_result(path)
    warn_of_unfinished(result, path)
    return result


class Snapshot:
    """A sweep's folder as each cell stood when it was first read. Most rows stay on disk until `runs`."""

    def __init__(self, sweep: Sweep) -> None:
        from fastneuron.analysis import FATES, start_fates  # which itself reads sweeps

        self._cells, self._runs = sweep.cells, list[Result | None]()
        outlines, facts, kept = list[Outline | None](), list[dict[str, Any]](), 0
        known_steps: dict[bytes, bytes] = {}
        for cell in sweep.cells:
            status, run = _read_cell(cell)
            facts.append(
                {"cell": cell.name, "state": status.state, "progress": status.progress}
                | {"reason": status.reason or "", "spec": run.attrs["spec"] if run else cell.spec_text}
            )
            outline = None
            if run:
                fates = np.argmax(start_fates(run)[:, None] == np.array(FATES), axis=1)
                run.add("fate", ("repeat",), fates.astype(np.int8))
                run.add("recorded", ("step",), np.broadcast_to(True, run["step"].shape))
                outline = Outline.of(run)
                outline = outline._replace(steps=known_steps.setdefault(outline.steps, outline.steps))
                kept += sum(array.nbytes for array in run.arrays.values())
                if kept > _KEPT_BYTES:
                    run.arrays = {name: run[name] for name in ("rows_done", "outcome", "fate", "recorded")}
            outlines.append(outline)
            self._runs.append(run)
        columns = {name: [fact[name] for fact in facts] for name in facts[0]}
        self.stack = Stack(sweep.dimensions, outlines, columns, FATES)

    def rows_done(self) -> list[int]:
        return [int(run["rows_done"].sum()) if run else 0 for run in self._runs]

    def runs(self) -> Iterator[tuple[int, Result]]:
        """Those that there are, each with the number of its cell."""
        for number, run in enumerate(self._runs):
            if run:
                yield number, run if "step" in run else _as_it_was(self._cells[number], run)


def _as_it_was(cell: Cell, first: Result) -> Result:
    """Committed rows never change, so the earlier counters cut a running cell back to that moment."""
    run = read_result(cell.file)
    if run.attrs["spec"] != first.attrs["spec"] or (run["rows_done"] < first["rows_done"]).any():
        raise FastneuronError(f"{cell.file} was extended or replaced while it was read; try again")
    run.arrays |= first.arrays
    blank_uncommitted(run)
    return run


def _read_cell(cell: Cell) -> tuple[CellStatus, Result | None]:
    """From one reading of its file, so that the state describes these very rows."""
    run = None

    def read(file: Path) -> Header:
        nonlocal run
        run = read_result(file, copies=False)
        return header_of(file, run.attrs, run["outcome"], run["rows_done"])

    status = cell_status(cell, read)
    return status, run if status.outcomes else None


def warn_of_unfinished(result: Result, path: Path) -> None:
    if "state" in result:
        labels = {key: result[key].tolist() for key in result.dimensions["state"]}
        _warn_of_unfinished(labels, result["state"], path)


def _warn_of_unfinished(labels: Mapping[str, Sequence[Any]], states: Any, path: Path) -> None:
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
