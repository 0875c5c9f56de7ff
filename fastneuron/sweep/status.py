"""How far a run, or each cell of a sweep, has come.

A state follows from the files alone: the writer's lock, the result's counters and a failure's log. Only Slurm
knows that a cell is queued, so the public `status`, which adds that, is in `slurm/queue.py`.
"""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fastneuron.arguments import checked_path
from fastneuron.exceptions import BadInput
from fastneuron.store.alike import AlikeReader
from fastneuron.store.existing import another_run, identity_differences
from fastneuron.store.header import Header, count_outcomes, read_header
from fastneuron.store.layout import SWEEP_FORMAT
from fastneuron.store.lock import is_locked
from fastneuron.store.reading import opened, read_array
from fastneuron.store.stored_spec import stored_spec
from fastneuron.sweep.advice import quoted_if_unsafe, reason_for_a_cell
from fastneuron.sweep.folder import AxisLabel, Cell, Sweep

STATES = ("done", "running", "queued", "interrupted", "failed", "missing")

HeaderReader = Callable[[Path, str], Header]  # It takes a file, and the spec that this should hold.


@dataclass(frozen=True)
class CellStatus:
    """How far one cell, or a single run, has come.

    `state` is "done", "running", "queued", "interrupted", "failed" or "missing". `progress` is the share of
    the steps that is saved, and `outcomes` counts the starts that are running, finished and diverged. A
    failed cell has its `reason`, and its `log` if one was written.
    """

    file: Path
    coordinates: dict[str, AxisLabel]  # empty for a single run
    state: str
    progress: float = 0.0
    outcomes: dict[str, int] = field(default_factory=dict)
    reason: str | None = None
    log: Path | None = None

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"file": str(self.file), "log": self.log and str(self.log)}


@dataclass(frozen=True)
class Status:
    """How far a result has come. `cells` has a `CellStatus` for each cell, or one for a single run."""

    path: Path
    cells: list[CellStatus]

    @property
    def counts(self) -> dict[str, int]:
        """How many cells are in each state."""
        return {state: sum(cell.state == state for cell in self.cells) for state in STATES}

    @property
    def state(self) -> str:
        """The state of the whole: the first of "running", "queued" and "failed" that any cell has.

        Otherwise it is the state that all cells share, or "interrupted" if they differ.
        """
        found = [state for state, count in self.counts.items() if count]
        for state in ("running", "queued", "failed"):
            if state in found:
                return state
        return found[0] if len(found) == 1 else "interrupted"

    @property
    def progress(self) -> float:
        """The mean over the cells of the share of steps that is saved, from 0 to 1."""
        return sum(cell.progress for cell in self.cells) / len(self.cells)

    def to_dict(self) -> dict[str, Any]:
        """The status as plain values, as `fastneuron status --json` prints it."""
        whole = {
            "path": str(self.path),
            "state": self.state,
            "progress": self.progress,
            "counts": self.counts,
        }
        return whole | {"cells": [cell.to_dict() for cell in self.cells]}


def status_of_files(path: str | os.PathLike[str]) -> Status:
    """The state of a run's file, of a sweep's folder, or of a sweep when it was collected."""
    path = checked_path("the result", path)
    if path.is_dir():
        reader = AlikeReader()
        return Status(path, [cell_status(cell, reader.header) for cell in Sweep.read(path).cells])
    running = is_locked(path)
    if not path.exists() and (running or path.suffix == ".h5"):
        return Status(path, [CellStatus(path, {}, "running" if running else "missing")])
    if collected := _collected_cells(path):
        return Status(path, collected)
    header = read_header(path)
    progress = header.share_done(header.spec)
    saved = "done" if progress == 1 else "interrupted"
    state = "running" if running else saved
    return Status(path, [CellStatus(path, {}, state, progress, header.outcomes)])


def cell_status(cell: Cell, read: HeaderReader) -> CellStatus:
    """The status of a cell in a folder. It is done once its file holds all that the sweep asks of it."""
    file = cell.file
    running = is_locked(file)  # This comes first, or a run that ends meanwhile would seem interrupted.
    progress, outcomes, fault = _look_into(cell, read)
    logged = cell.failure()
    if running:
        state = "running"
    elif logged is not None or fault:
        reason = fault or quoted_if_unsafe(logged or "") or None  # The log may be older than the fault.
        log = cell.log if logged else None
        return CellStatus(file, cell.coordinates, "failed", progress, outcomes, reason, log)
    elif progress == 1:
        state = "done"
    else:
        state = "interrupted" if outcomes else "missing"
    return CellStatus(file, cell.coordinates, state, progress, outcomes)


def fault_of(cell: Cell) -> str | None:
    """Why the cell's file cannot be used, if so."""
    return _look_into(cell, AlikeReader().header)[2]


def _look_into(cell: Cell, read: HeaderReader) -> tuple[float, dict[str, int], str | None]:
    """The progress and the outcomes in the cell's file, and why the file cannot be used, if so."""
    try:
        header = read(cell.file, cell.spec_text)
        wanted = header.spec if header.spec_text == cell.spec_text else stored_spec(cell.spec_text)
    except BadInput as error:
        return 0.0, {}, reason_for_a_cell(error) if cell.file.exists() else None
    if wanted is not header.spec and (differences := identity_differences(header.spec, wanted)):
        return 0.0, {}, reason_for_a_cell(another_run(cell.file, "; ".join(differences)))
    return header.share_done(wanted), header.outcomes, None


def _collected_cells(path: Path) -> list[CellStatus] | None:
    """The statuses that a collected sweep has stored, or None if the file is a single run."""
    with opened(path) as file:
        if file.attrs["format"] != SWEEP_FORMAT:
            return None
        labels = {key: read_array(file, key).tolist() for key in json.loads(file.attrs["swept"])}
        state, progress, reason, outcome = (
            read_array(file, name) for name in ("state", "progress", "reason", "outcome")
        )
    return [
        CellStatus(
            path,
            {key: labels[key][number] for key, number in zip(labels, index, strict=True)},
            state.item(index),
            progress.item(index),
            count_outcomes(outcome[index]),
            quoted_if_unsafe(reason.item(index)) or None,
        )
        for index in np.ndindex(state.shape)
    ]
