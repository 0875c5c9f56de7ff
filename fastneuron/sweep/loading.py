"""A run, a sweep's folder or a collected sweep as one data set."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fastneuron.arguments import checked_path
from fastneuron.store import Result, read_result
from fastneuron.store.header import Header, header_of
from fastneuron.store.reading import require_memory
from fastneuron.store.stacking import stack
from fastneuron.sweep.folder import Cell, Sweep, describe
from fastneuron.sweep.status import CellStatus, cell_status

if TYPE_CHECKING:
    import xarray

logger = logging.getLogger("fastneuron")

_MOST_NAMED = 5


def load(path: str | os.PathLike[str]) -> "xarray.Dataset":
    """A result, read into memory. For a sweep, the swept keys are dimensions.

    It may still be running: rows that are not committed are NaN, and each cell has its `state`.
    """
    return read_any(checked_path("the result", path)).to_xarray()


def read_any(path: Path) -> Result:
    result = read_sweep(path) if path.is_dir() else read_result(path)
    warn_of_unfinished(result, path)
    return result


def read_sweep(folder: Path) -> Result:
    sweep = Sweep.read(folder)
    on_disk = sum(cell.file.stat().st_size for cell in sweep.cells if cell.file.exists())
    require_memory(on_disk, folder, "load its cells' files one at a time")
    statuses, runs = zip(*map(_read_cell, sweep.cells), strict=True)
    facts = {
        "cell": [cell.name for cell in sweep.cells],
        "state": [status.state for status in statuses],
        "progress": [status.progress for status in statuses],
        "reason": [status.reason or "" for status in statuses],
        "spec": [
            run.attrs["spec"] if run else cell.spec_text for cell, run in zip(sweep.cells, runs, strict=True)
        ],
    }
    return stack(sweep.dimensions, runs, facts, folder)


def _read_cell(cell: Cell) -> tuple[CellStatus, Result | None]:
    """From one reading of its file, so that the state describes these very rows."""
    run = None

    def read(file: Path) -> Header:
        nonlocal run
        run = read_result(file)
        return header_of(file, run.attrs, run["outcome"], run["rows_done"])

    status = cell_status(cell, read)
    return status, run if status.outcomes else None


def warn_of_unfinished(result: Result, path: Path) -> None:
    if "state" not in result or not len(unfinished := np.argwhere(result["state"] != "done")):
        return
    keys = result.dimensions["state"]
    named = [
        f"{describe({key: result[key].item(n) for key, n in zip(keys, index, strict=True)})} "
        f"({result['state'][tuple(index)]})"
        for index in unfinished[:_MOST_NAMED]
    ]
    if len(unfinished) > _MOST_NAMED:
        named.append("and more, which `fastneuron status` lists")
    logger.warning(
        "%s: %d of %d cells are not done, and hold NaN for the rows they lack: %s",
        *(path, len(unfinished), result["state"].size, "; ".join(named)),
    )
