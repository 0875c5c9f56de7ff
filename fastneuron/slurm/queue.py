"""Which of a sweep's cells Slurm still has, and a status that says so."""

import logging
import os
from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path

from fastneuron.exceptions import FastneuronError
from fastneuron.slurm import commands
from fastneuron.sweep.folder import Sweep
from fastneuron.sweep.grid import fingerprint
from fastneuron.sweep.status import Status, status_of_files

logger = logging.getLogger("fastneuron")

_PATIENCE_SECONDS = 10  # how long a status waits for a controller that is down
_MAY_BE_QUEUED = ("missing", "interrupted")


def task_file(submission: Path, task: int | str) -> Path:
    """The manifest of one task's cells, in the folder of a submission."""
    return submission / f"task-{task}.json"


def queued_cells(folder: Path, timeout: float | None = None) -> dict[str, set[str]]:
    """The fingerprints of the cells in tasks that wait or run, by job (`ID` or `ID;CLUSTER`).

    Slurm is asked only if the folder records a job.
    """
    queue = cache(commands.queued_tasks)
    cells: dict[str, set[str]] = defaultdict(set)
    for record in folder.glob("slurm/*/job-id"):
        job = record.read_text().strip()
        number, _, cluster = job.partition(";")
        for queued, task in queue(cluster, record.stat().st_uid, timeout):  # Users may share a folder.
            if queued == number and (file := task_file(record.parent, task)).exists():
                cells[job] |= {fingerprint(cell.name) for cell in Sweep.read(folder, file).cells}
    return dict(cells)


def status(path: str | os.PathLike[str]) -> Status:
    """Tell how far a run's file, a sweep's folder or a collected sweep has come.

    The `Status` has the `state` and `progress` (0 to 1) of the whole, the `counts` of cells in each state,
    and the `cells`, each with its `coordinates`, `state`, `progress` and any `reason` for its failure. The
    states are "done", "running", "queued", "interrupted", "failed" and "missing". Slurm is asked about the
    queue only for a folder that was submitted. A collected file gives the states that it was collected with.
    """
    found = status_of_files(path)
    if not any(cell.state in _MAY_BE_QUEUED for cell in found.cells):
        return found
    try:
        queued = set().union(*queued_cells(found.path, _PATIENCE_SECONDS).values())
    except FastneuronError as error:
        why = "squeue is not on the PATH" if isinstance(error, commands.NoSlurm) else error
        logger.warning("Cells that wait in Slurm's queue show as missing or interrupted: %s", why)
        return found
    cells = [
        replace(cell, state="queued")
        if cell.state in _MAY_BE_QUEUED and fingerprint(cell.file.stem) in queued
        else cell
        for cell in found.cells
    ]
    return replace(found, cells=cells)
