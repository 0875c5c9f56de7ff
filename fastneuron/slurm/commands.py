"""The calls to Slurm's own programs."""

import os
import re
import subprocess

from fastneuron.errors import FastneuronError

DEFAULT_ARRAY_SIZE = 1001  # Slurm's own default for MaxArraySize


def _call(*command: str, text: str = "") -> str:
    # A user's SQUEUE_STATES and the like would hide jobs from us.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    try:
        done = subprocess.run(command, input=text, capture_output=True, errors="replace", env=environment)
    except FileNotFoundError:
        raise FastneuronError(
            f"Slurm's {command[0]} is not on the PATH; submit from a cluster's login node, "
            "see the script with --dry-run, or use `fastneuron run`"
        ) from None
    if done.returncode:
        raise FastneuronError(f"{command[0]} failed: {' '.join(done.stderr.split())}")
    return done.stdout


def largest_array() -> int:
    limits = re.findall(
        r"(?:^MaxArraySize\s*= |\bmax_array_tasks=)(\d+)", _call("scontrol", "show", "config"), re.M
    )
    return max(min(map(int, limits), default=DEFAULT_ARRAY_SIZE), 1)


def sbatch(script: str, options: list[str]) -> str:
    """Submit, and give the job as `ID` or `ID;CLUSTER`.

    The script's options are passed again because SBATCH_* variables outrank a script, but not a command line.
    """
    return _call("sbatch", "--parsable", *options, text=script).strip().rpartition("\n")[2]


def queued_tasks(cluster: str) -> set[tuple[str, str]]:
    """The (job, task) of each of the user's array tasks that waits or runs."""
    elsewhere = [f"--clusters={cluster}"] if cluster else []
    queue = _call(
        "squeue", "--noheader", "--all", "--array", f"--user={os.getuid()}", "--format=%F %K", *elsewhere
    )
    return set(re.findall(r"^(\d+) (\d+)$", queue, re.M))


def requeue(job: str, task: str) -> None:
    # Not SLURM_JOB_ID: one task shares that number with its whole array.
    _call("scontrol", "requeue", f"{job}_{task}")
