"""A run, a sweep's folder or a collected sweep as one data set.

A folder is read twice: first for the shapes of its cells, which give the layout of the whole, and then for
their rows. Its cells may be running meanwhile, so a `Snapshot` holds each to its first reading.
"""

import os
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from fastneuron.arguments import checked_path
from fastneuron.arrays import Flags
from fastneuron.exceptions import FastneuronError
from fastneuron.store import Result
from fastneuron.store.alike import AlikeReader
from fastneuron.store.reading import (
    ONE_AT_A_TIME,
    blank_uncommitted,
    require_memory,
)
from fastneuron.store.stacking import Outline, Stack
from fastneuron.sweep.folder import Cell, Sweep
from fastneuron.sweep.reading import read_cells, read_file, warn_of_unfinished
from fastneuron.sweep.status import CellStatus

if TYPE_CHECKING:
    import xarray

# So many bytes of rows are kept from the first reading, since opening small files takes most of the time.
_KEPT_BYTES = 2**25


def load(path: str | os.PathLike[str]) -> "xarray.Dataset":
    """Read a run's file, a sweep's folder or a collected sweep into memory, as an `xarray.Dataset`.

        results = fn.load("a.h5")
        results.weights.sel(repeat=0).isel(step=-1)

    The losses and parameters go by `repeat` (the start) and `step`. A sweep has its swept keys as further
    dimensions, and a `state` for each cell. The result may still be running: rows that are not saved are NaN,
    as is whatever a cell lacks. For a sweep that is too large for memory, use `cells_of`.
    """
    path = checked_path("the result", path)
    if not path.is_dir():
        return read_file(path)
    sweep = Sweep.read(path)
    snapshot = Snapshot(sweep)
    require_memory(sum(each.nbytes for each in snapshot.stack.arrays.values()), path, ONE_AT_A_TIME)
    result = snapshot.stack.in_memory(snapshot.runs())
    warn_of_unfinished(sweep.dimensions, result["state"], path)
    return result.to_xarray()


class Snapshot:
    """A sweep's folder as each cell stood when it was first read.

    `stack` is the layout of the whole. Beyond the first `_KEPT_BYTES`, rows stay on disk until `runs`.
    """

    def __init__(self, sweep: Sweep) -> None:
        from fastneuron.analysis import FATES  # Only a sweep needs it, and it is slow to import.

        self._cells = sweep.cells
        self._runs: list[Result | None] = []
        outlines: list[Outline | None] = []
        facts: list[dict[str, Any]] = []
        bytes_read = 0
        known_steps: dict[bytes, bytes] = {}  # Cells with the same steps share one copy of them.
        for cell, (status, run) in zip(sweep.cells, _with_fates(sweep.cells), strict=True):
            facts.append(
                {"cell": cell.name, "state": status.state, "progress": status.progress}
                | {"reason": status.reason or "", "spec": run.attrs["spec"] if run else cell.spec_text}
            )
            outline = None
            if run:
                run.add("recorded", ("step",), _all_true(len(run["step"])))
                outline = Outline.of(run)
                outline = outline._replace(steps=known_steps.setdefault(outline.steps, outline.steps))
                bytes_read += run.nbytes
                if bytes_read > _KEPT_BYTES:
                    run.arrays = {name: run[name] for name in ("rows_done", "outcome", "fate", "recorded")}
            outlines.append(outline)
            self._runs.append(run)
        columns = {name: [fact[name] for fact in facts] for name in facts[0]}
        self.stack = Stack(sweep.dimensions, outlines, columns, FATES)

    def rows_done(self) -> list[int]:
        """How many rows each cell has, over all its starts."""
        return [int(run["rows_done"].sum()) if run else 0 for run in self._runs]

    def runs(self) -> Iterator[tuple[int, Result]]:
        """The run of each cell that has one, with the cell's number."""
        reader = AlikeReader()
        for number, run in enumerate(self._runs):
            if run:
                yield number, run if "step" in run else _as_it_was(self._cells[number], run, reader)


def _with_fates(cells: list[Cell]) -> Iterator[tuple[CellStatus, Result | None]]:
    """Each cell's status and its run. The run gains the array `fate`: each start's index into FATES."""
    from fastneuron.analysis.fates import fates_of_each

    for batch in read_cells(cells):
        runs = [run for _, run in batch if run]
        for run, numbers in zip(runs, fates_of_each(runs), strict=True):
            run.add("fate", ("repeat",), numbers)
        yield from batch


@lru_cache(16)
def _all_true(length: int) -> Flags:
    return np.broadcast_to(True, length)


def _as_it_was(cell: Cell, first: Result, reader: AlikeReader) -> Result:
    """Read the cell's run again, and cut it back to the counters of its `first` reading.

    That gives the very rows of that moment, since committed rows never change.
    """
    run = reader.run(cell.file, cell.spec_text)
    if run.attrs["spec"] != first.attrs["spec"] or (run["rows_done"] < first["rows_done"]).any():
        raise FastneuronError(f"{cell.file} was extended or replaced while it was read; try again")
    run.arrays |= first.arrays
    blank_uncommitted(run)
    return run
