"""Handing a sweep's unfinished cells to Slurm. Each submission has a numbered folder under slurm/:

job.sh         the script
job-id         the array job's number
task-N.json    the cells of task N, as they were when submitted
task-N.log     what task N printed
task-N.count   a stroke for each time that it has requeued itself
"""

import logging
import shutil
import time
from dataclasses import dataclass, replace
from pathlib import Path

from fastneuron.exceptions import FastneuronError
from fastneuron.slurm import commands
from fastneuron.slurm.options import JobOptions
from fastneuron.slurm.queue import queued_cells, task_file
from fastneuron.slurm.script import batch_script, sbatch_options
from fastneuron.store.lock import writer_lock
from fastneuron.store.rawfile import explained_write_errors
from fastneuron.sweep.allotting import largest_first
from fastneuron.sweep.folder import Cell, Sweep, coordinates_text, write_whole
from fastneuron.sweep.grid import fingerprint
from fastneuron.sweep.status import fault_of
from fastneuron.sweep.update import fitted_to_folder, install, unfinished

logger = logging.getLogger("fastneuron")

_LONGEST_PAUSE_SECONDS = 32  # between looks at the queue, as in sbatch's own --wait


@dataclass(frozen=True)
class Submission:
    """What `submit` did: how many `cells` it sent, packed into how many `tasks`.

    `script` is the batch script, `folder` holds it and the logs, and `job_id` is Slurm's number for the job.
    With no cells left to run there is no script, folder or job, and on a dry run no job.
    """

    cells: int = 0
    tasks: int = 0
    script: str = ""
    folder: Path | None = None
    job_id: str | None = None


def submit_sweep(sweep: Sweep, options: JobOptions, *, overwrite: bool, dry_run: bool) -> Submission:
    """Install the sweep in its folder, and submit the cells that are neither done nor in the queue."""
    sweep = fitted_to_folder(sweep, overwrite)
    trial = _next_folder(sweep)
    script = batch_script(trial, 1, options)  # This refuses bad text before Slurm is asked.
    cells = sweep.cells if overwrite else unfinished(sweep.cells)
    if not overwrite:
        _warn_of_unusable_files(cells)
    if options.leaves_gpus_idle:
        logger.warning("The job asks for GPUs, but its cells run on the CPU; --device cuda would use them")
    if dry_run:
        return _drafted(sweep, cells, commands.DEFAULT_ARRAY_SIZE, options)
    largest_array = commands.largest_array()
    if overwrite:  # Results are not given up for a job that Slurm will not take.
        commands.rehearse(script, sbatch_options(trial, 1, options))
    with explained_write_errors(sweep.folder):
        (sweep.folder / "slurm").mkdir(parents=True, exist_ok=True)
        with writer_lock(sweep.folder / "slurm"):
            cells = _not_queued(sweep, cells, overwrite)
            install(sweep, overwrite)
            submission = _drafted(sweep, cells, largest_array, options)
            if cells:
                submission = _hand_over(submission, sweep, largest_first(cells), options)
    if options.waits:
        _wait_for(sweep)
    return submission


def _warn_of_unusable_files(cells: list[Cell]) -> None:
    """Name the cells that will fail for their files, so that the user need not wait in the queue for it."""
    for cell in cells:
        if fault := fault_of(cell):
            logger.warning("The cell %s will fail: %s", coordinates_text(cell.coordinates), fault)


def _wait_for(sweep: Sweep) -> None:
    """Wait until the queue has none of the sweep's cells, and raise if any is unfinished.

    This replaces sbatch's --wait, which would keep us from recording the job until it had ended.
    """
    logger.info("Waiting for Slurm to finish %s; Ctrl-C leaves the job running", sweep.folder)
    pause = 0.5
    while queued_cells(sweep.folder):
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
    if left := unfinished(sweep.cells):
        raise FastneuronError(
            f"the job has ended with {len(left)} of {len(sweep.cells)} cells unfinished; "
            "`fastneuron status` lists them"
        )


def _next_folder(sweep: Sweep) -> Path:
    """The folder for the sweep's next submission."""
    numbers = [int(path.name) for path in sweep.folder.glob("slurm/*") if path.name.isdecimal()]
    return sweep.folder.resolve() / "slurm" / str(max(numbers, default=0) + 1)


def _drafted(sweep: Sweep, cells: list[Cell], largest_array: int, options: JobOptions) -> Submission:
    """The submission of these cells, with its script but no job. Nothing is written."""
    if not cells:
        return Submission()
    tasks = min(len(cells), largest_array, options.tasks or len(cells))
    folder = _next_folder(sweep)
    return Submission(len(cells), tasks, batch_script(folder, tasks, options), folder)


def _not_queued(sweep: Sweep, cells: list[Cell], overwrite: bool) -> list[Cell]:
    """The cells that no waiting or running task has. Overwriting is refused while there is such a task."""
    jobs = queued_cells(sweep.folder)
    numbers = " ".join(sorted(job.partition(";")[0] for job in jobs))
    if jobs and overwrite:
        cancel = "; ".join(f"scancel {job.replace(';', ' --clusters=')}" for job in sorted(jobs))
        raise FastneuronError(f"Slurm still works on {sweep.folder}; `{cancel}` before overwriting it")
    taken = set().union(*jobs.values())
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
    """Write the submission's folder, with the cells dealt to the tasks in turn, and call sbatch."""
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
    return replace(submission, job_id=job.partition(";")[0])  # sbatch gives ID or ID;CLUSTER.
