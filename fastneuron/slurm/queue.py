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

_PATIENCE_SECONDS = 10  # of a status, with a controller that is down
_MAY_BE_QUEUED = ("missing", "interrupted")


def task_file(submission: Path, task: int | str) -> Path:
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
        for queued, task in queue(cluster, record.stat().st_uid, timeout):  # a group may share the folder
            if queued == number and (file := task_file(record.parent, task)).exists():
                cells[job] |= {fingerprint(cell.name) for cell in Sweep.read(folder, file).cells}
    return dict(cells)


def status(path: str | os.PathLike[str]) -> Status:
    """The state of a run's file, of a sweep's folder, or of a sweep when it was collected."""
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
