"""Jobs of real MPI ranks, which talk over this machine's loopback alone."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.support.slurm_cluster import LOOPBACK_MPI

_ON_LOOPBACK = ["-launcher", "fork", "-hosts", "127.0.0.1", "-iface", "lo"]
MPIEXEC = [str(Path(sys.executable).with_name("mpiexec")), *_ON_LOOPBACK]


@contextmanager
def started(ranks, *arguments, mpiexec=MPIEXEC):
    """A job of so many ranks that run Python with these arguments. It is killed if it outlasts the block."""
    command = [*mpiexec, "-n", str(ranks), sys.executable, *map(str, arguments)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, **pipes, text=True, env=os.environ | LOOPBACK_MPI) as job:
        try:
            yield job
        finally:
            if job.poll() is None:
                for process in [*psutil.Process(job.pid).children(recursive=True), job]:
                    process.kill()


def ended(job):
    """Wait for the job, and give its exit status and all that it printed."""
    said = job.communicate(timeout=240)[0]
    return job.returncode, said
