"""One task of an array job, as the batch script starts it."""

import logging
import signal
import socket
import sys
from pathlib import Path

import click

from fastneuron.errors import FastneuronError, Stopped
from fastneuron.signals import stop_on_signals
from fastneuron.slurm import commands

logger = logging.getLogger("fastneuron")


@click.command()
@click.argument("submission", type=Path)
@click.option("--task", envvar="SLURM_ARRAY_TASK_ID", required=True)
@click.option("--job", envvar="SLURM_ARRAY_JOB_ID", required=True)
@click.option("--restarts", envvar="SLURM_RESTART_COUNT", default=0)
@click.option("--device", required=True)
@click.option("--max-requeues", type=int, required=True)
def main(submission: Path, task: str, job: str, restarts: int, device: str, max_requeues: int) -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logger.setLevel(logging.INFO)
    with stop_on_signals():
        logger.info("Task %s_%s begins on %s (attempt %d)", job, task, socket.gethostname(), restarts + 1)
        try:
            _run(submission, task, device)
        except Stopped as stopped:
            logger.info("Stopped by %s, with progress saved", signal.Signals(stopped.signal_number).name)
            # SIGTERM is scancel, which must hold, or a preemption, which Slurm requeues by itself.
            if stopped.signal_number == signal.SIGUSR1:
                _requeue(job, task, restarts, max_requeues)
            sys.exit(stopped.exit_status)
        except FastneuronError as error:
            logger.info("Error: %s", error)
            sys.exit(error.exit_status)


def _requeue(job: str, task: str, restarts: int, max_requeues: int) -> None:
    try:
        if restarts >= max_requeues:
            raise FastneuronError(f"--max-requeues is {max_requeues}")
        commands.requeue(job, task)
    except FastneuronError as error:
        logger.info("Not requeued (%s); submit the sweep again to go on", error)


def _run(submission: Path, task: str, device: str) -> None:
    # Slow on a shared file system, so imported only once signals are caught.
    from fastneuron.slurm.submission import task_file
    from fastneuron.sweep.folder import Sweep
    from fastneuron.sweep.running import run_cells

    mine = Sweep.read(submission.parent.parent, task_file(submission, task))
    run_cells(mine, threads=None, device=device, progress=True).raise_if_failed()
    logger.info("All %d cells of this task are done", len(mine.cells))


if __name__ == "__main__":
    main()
