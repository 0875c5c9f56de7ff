"""A run, a sweep's folder or a collected sweep: as one data set."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from fastneuron.arguments import checked_path
from fastneuron.exceptions import FastneuronError
from fastneuron.store import Result, read_result
from fastneuron.store.reading import (
    ONE_AT_A_TIME,
    blank_uncommitted,
    require_memory,
)
from fastneuron.store.stacking import Outline, Stack
from fastneuron.sweep.folder import Cell, Sweep
from fastneuron.sweep.reading import read_cell, read_file, warn_of_unfinished

if TYPE_CHECKING:
    import xarray

_KEPT_BYTES = 2**25  # of the cells' rows between the two readings; opening small files takes most of the time


def load(path: str | os.PathLike[str]) -> "xarray.Dataset":
    """A result, read into memory. For a sweep, the swept keys are dimensions.

    It may still be running: rows that are not committed are NaN, and each cell has its `state`.
    """
    path = checked_path("the result", path)
    if not path.is_dir():
        return read_file(path)
    snapshot = Snapshot(sweep := Sweep.read(path))
    require_memory(sum(each.nbytes for each in snapshot.stack.arrays.values()), path, ONE_AT_A_TIME)
    result = snapshot.stack.in_memory(snapshot.runs())
    warn_of_unfinished(sweep.dimensions, result["state"], path)
    return result.to_xarray()


class Snapshot:
    """A sweep's folder as each cell stood when it was first read. Most rows stay on disk until `runs`."""

    def __init__(self, sweep: Sweep) -> None:
        from fastneuron.analysis import FATES, start_fates  # only a sweep needs it, and it is slow to import

        self._cells, self._runs = sweep.cells, list[Result | None]()
        outlines, facts, kept = list[Outline | None](), list[dict[str, Any]](), 0
        known_steps: dict[bytes, bytes] = {}
        for cell in sweep.cells:
            status, run = read_cell(cell)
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
