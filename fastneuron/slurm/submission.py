"""Handing a sweep's unfinished cells to Slurm. Each submission has a numbered folder under slurm/:

job.sh         the script
job-id         the array job's number
task-N.json    the cells of task N, as they were when submitted
task-N.log     what task N printed
"""

import logging
import shutil
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from fastneuron.errors import FastneuronError
from fastneuron.slurm import commands
from fastneuron.slurm.options import JobOptions
from fastneuron.slurm.script import batch_script, sbatch_options
from fastneuron.store.lock import writer_lock
from fastneuron.store.rawfile import explained_write_errors
from fastneuron.sweep.folder import Cell, Sweep, write_whole
from fastneuron.sweep.grid import fingerprint
from fastneuron.sweep.shares import largest_first
from fastneuron.sweep.update import fitted_to_folder, install, unfinished

logger = logging.getLogger("fastneuron")


@dataclass(frozen=True)
class Submission:
    """What was submitted. With no cells left to run there is no script, and on a dry run no job."""

    cells: int = 0
    tasks: int = 0
    script: str = ""
    folder: Path | None = None
    job_id: str | None = None


def submit_sweep(sweep: Sweep, options: JobOptions, *, overwrite: bool, dry_run: bool) -> Submission:
    sweep = fitted_to_folder(sweep, overwrite)
    trial = _next_folder(sweep)
    script = batch_script(trial, 1, options)  # refuses what a script cannot hold, before Slurm is asked
    cells = sweep.cells if overwrite else unfinished(sweep.cells)
    if dry_run:
        return _planned(sweep, cells, commands.DEFAULT_ARRAY_SIZE, options)
    largest_array = commands.largest_array()
    if overwrite:  # results are not given up for a job that Slurm will not take
        commands.sbatch(script, ["--test-only", *sbatch_options(trial, 1, options)])
    with explained_write_errors(sweep.folder):
        (sweep.folder / "slurm").mkdir(parents=True, exist_ok=True)
        with writer_lock(sweep.folder / "slurm"):
            cells = _not_queued(sweep, cells, overwrite)
            install(sweep, overwrite)
            submission = _planned(sweep, cells, largest_array, options)
            return _hand_over(submission, sweep, largest_first(cells), options) if cells else submission


def task_file(submission: Path, task: int | str) -> Path:
    return submission / f"task-{task}.json"


def _next_folder(sweep: Sweep) -> Path:
    numbers = [int(path.name) for path in sweep.folder.glob("slurm/*") if path.name.isdecimal()]
    return sweep.folder.resolve() / "slurm" / str(max(numbers, default=0) + 1)


def _planned(sweep: Sweep, cells: list[Cell], largest_array: int, options: JobOptions) -> Submission:
    if not cells:
        return Submission()
    tasks, folder = min(len(cells), largest_array, options.tasks or len(cells)), _next_folder(sweep)
    return Submission(len(cells), tasks, batch_script(folder, tasks, options), folder)


def _not_queued(sweep: Sweep, cells: list[Cell], overwrite: bool) -> list[Cell]:
    """The cells that no waiting or running task of an earlier submission has."""
    queue, taken, jobs = cache(commands.queued_tasks), set(), set()
    for record in sweep.folder.glob("slurm/*/job-id"):
        job, _, cluster = record.read_text().strip().partition(";")
        for task in (task for queued_job, task in queue(cluster) if queued_job == job):
            jobs.add(job)
            theirs = Sweep.read(sweep.folder, task_file(record.parent, task)).cells
            taken |= {fingerprint(cell.name) for cell in theirs}
    numbers = " ".join(sorted(jobs))
    if jobs and overwrite:
        raise FastneuronError(
            f"Slurm still works on {sweep.folder}; `scancel {numbers}` before overwriting it"
        )
    free = [cell for cell in cells if fingerprint(cell.name) not in taken]
    if len(free) < len(cells):
        logger.info(
            "%d cells are left to job %s, which still has them as they were then submitted; "
            "if they have changed, submit again once it ends",
            len(cells) - len(free),
            numbers,
        )
    return free


def _hand_over(submission: Submission, sweep: Sweep, cells: list[Cell], options: JobOptions) -> Submission:
    folder, tasks = submission.folder, submission.tasks
    assert folder
    try:
        for task in range(tasks):
            replace(sweep, dimensions={}, cells=cells[task::tasks]).write(task_file(folder, task))
        write_whole(folder / "job.sh", submission.script)
        job = commands.sbatch(submission.script, sbatch_options(folder, tasks, options))
    except (FastneuronError, OSError):
        shutil.rmtree(folder, ignore_errors=True)
        raise
    write_whole(folder / "job-id", f"{job}\n")
    return replace(submission, job_id=job.partition(";")[0])
