"""One task of an array job, as the batch script starts it.

It runs its cells as a local sweep does. Slurm sends SIGUSR1 shortly before the time limit; the task then
saves its cells and requeues itself.
"""

from fastneuron.signals import StopRequest, catch_signals_until_exit, stop_on_signals

if __name__ == "__main__":
    catch_signals_until_exit()  # before the other imports, which are slow on a shared file system

import logging
import signal
import socket
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fastneuron.exceptions import FastneuronError, Stopped
from fastneuron.slurm import commands

if TYPE_CHECKING:
    from fastneuron.single_run import Simulate

logger = logging.getLogger("fastneuron")


@click.command()
@click.argument("submission", type=Path)
@click.option("--task", envvar="SLURM_ARRAY_TASK_ID", required=True)
@click.option("--job", envvar="SLURM_ARRAY_JOB_ID", required=True)
@click.option("--restarts", envvar="SLURM_RESTART_COUNT", default=0)
@click.option("--device", required=True)
@click.option("--max-requeues", type=int, required=True)
@click.option("--mpi", is_flag=True)
def main(
    submission: Path, task: str, job: str, restarts: int, device: str, max_requeues: int, mpi: bool
) -> None:
    """Run one task of a submission, alone or as a rank, and exit with its status."""
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logger.setLevel(logging.INFO)

    def attempt(simulate: "Simulate | None") -> int:
        """Run the task's cells, requeue it if it ran out of time, and give the exit status."""
        logger.info("Task %s_%s begins on %s (attempt %d)", job, task, socket.gethostname(), restarts + 1)
        try:
            _run(submission, task, device, stop, simulate)
        except Stopped as stopped:
            logger.info("Stopped by %s, with progress saved", signal.Signals(stopped.signal_number).name)
            # SIGTERM is scancel, which must hold, or a preemption, which Slurm requeues by itself.
            if stopped.signal_number == signal.SIGUSR1:
                _requeue(submission, job, task, max_requeues)
            return stopped.exit_status
        except FastneuronError as error:
            return _failed(error)
        return 0

    with stop_on_signals() as stop:
        if not mpi:
            sys.exit(attempt(None))
        from fastneuron.mpi.job import on_all_ranks

        try:
            sys.exit(on_all_ranks(attempt))
        except FastneuronError as error:
            sys.exit(_failed(error))


def _failed(error: FastneuronError) -> int:
    logger.info("Error: %s", error)
    return error.exit_status


def _requeue(submission: Path, job: str, task: str, max_requeues: int) -> None:
    """Requeue this task, unless it has already done so `max_requeues` times."""
    tally = submission / f"task-{task}.count"  # Slurm's own count includes preemptions and failed nodes.
    try:
        with tally.open("ab") as marks:
            if marks.tell() >= max_requeues:
                raise FastneuronError(f"--max-requeues is {max_requeues}")
            marks.write(b"|")
        commands.requeue(job, task)
    except (FastneuronError, OSError) as error:
        logger.info("Not requeued (%s); to go on, submit the sweep again without --overwrite", error)


def _run(submission: Path, task: str, device: str, stop: StopRequest, simulate: "Simulate | None") -> None:
    """Run the cells in this task's manifest, and raise if any fails."""
    # These are slow to import on a shared file system, so they wait until signals are caught.
    from fastneuron.slurm.queue import task_file
    from fastneuron.store.lock import LEASE_SECONDS, is_locked
    from fastneuron.sweep.folder import Sweep
    from fastneuron.sweep.running import run_cells

    mine = Sweep.read(submission.parent.parent, task_file(submission, task))
    # A job killed on another node a moment ago still has its leases, and this one should not fail for that.
    lapsed_by = time.monotonic() + LEASE_SECONDS
    for cell in mine.cells:
        while is_locked(cell.file) and time.monotonic() < lapsed_by and not stop():
            time.sleep(0.5)
    run_cells(mine, threads=None, device=device, progress=True, simulate=simulate).raise_if_failed()
    logger.info("All %d cells of this task are done", len(mine.cells))


if __name__ == "__main__":
    main()
