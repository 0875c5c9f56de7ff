"""The calls to Slurm's own programs."""

import os
import re
import subprocess

from fastneuron.exceptions import FastneuronError

DEFAULT_ARRAY_SIZE = 1001  # Slurm's own default for MaxArraySize

# Slurm's programs do not get these variables. A user's SQUEUE_STATES and the like would hide jobs from us,
# and SBATCH_WAIT the new job's number. The rest describe the job that we may be running in: the new one would
# inherit those that Slurm does not set for it.
_WITHHELD = re.compile(
    r"SQUEUE_|SBATCH_WAIT$|SLURM_(MEM_PER_|CPUS_|GPUS|TRES_PER_TASK|NTASKS|NPROCS|RESTART_COUNT)"
)
# Within a job, these describe the step that we are in, and the new job's srun would take them for its own
# options: a mask of cores, say, that the new job does not have. Outside a job they are the user's choice.
_OF_A_STEP = re.compile(
    r"SLURM_((CPU|MEM|GPU|TRES)_BIND|STEP_|DIST|CPU_FREQ_REQ|THREADS_PER_CORE|OVERCOMMIT)|SRUN_CPUS_PER_TASK"
    r"|PMI_(FD|JOBID|RANK|SIZE)"
)


class NoSlurm(FastneuronError):
    """This machine is no part of a cluster."""


def _call(*command: str, text: str = "", timeout: float | None = None) -> str:
    """Run one of Slurm's programs with `text` as its input, and give its output."""
    withheld = (_WITHHELD, _OF_A_STEP) if "SLURM_JOB_ID" in os.environ else (_WITHHELD,)
    environment = {name: os.environ[name] for name in os.environ if not any(w.match(name) for w in withheld)}
    try:
        done = subprocess.run(
            command, input=text, capture_output=True, errors="replace", env=environment, timeout=timeout
        )
    except subprocess.TimeoutExpired:
        raise FastneuronError(f"{command[0]} gave no answer in {timeout} s") from None
    except FileNotFoundError:
        raise NoSlurm(
            f"Slurm's {command[0]} is not on the PATH; submit from a cluster's login node, "
            "see the script with --dry-run, or use `fastneuron run`"
        ) from None
    if done.returncode:
        raise FastneuronError(f"{command[0]} failed: {' '.join(done.stderr.split())}")
    return done.stdout


def largest_array() -> int:
    """The most tasks that this cluster allows in one array job."""
    limits = re.findall(
        r"(?:^MaxArraySize\s*= |\bmax_array_tasks=)(\d+)", _call("scontrol", "show", "config"), re.M
    )
    return max(min(map(int, limits), default=DEFAULT_ARRAY_SIZE), 1)


def rehearse(script: str, options: list[str]) -> None:
    """Raise if Slurm would refuse the job."""
    _call("sbatch", "--test-only", *options, text=script)


def sbatch(script: str, options: list[str]) -> str:
    """Submit, and give the job as `ID` or `ID;CLUSTER`.

    The script's options are passed again because SBATCH_* variables outrank a script, but not a command line.
    """
    answer = _call("sbatch", "--parsable", *options, text=script)
    if not (jobs := re.findall(r"^\d+(?:;\S+)?$", answer, re.M)):  # A site's wrapper may print more.
        raise FastneuronError(f"sbatch gave no job's number, but: {' '.join(answer.split()) or 'nothing'}")
    return jobs[-1]


def queued_tasks(cluster: str, owner: int, timeout: float | None = None) -> set[tuple[str, str]]:
    """The (job, task) of each array task that waits or runs, of this user or of `owner`."""
    elsewhere = [f"--clusters={cluster}"] if cluster else []
    users = ",".join(map(str, {os.getuid(), owner}))
    options = ["--noheader", "--all", "--array", f"--user={users}", "--format=%F %K", *elsewhere]
    queue = _call("squeue", *options, timeout=timeout)
    return set(re.findall(r"^(\d+) (\d+)$", queue, re.M))


def requeue(job: str, task: str) -> None:
    """Put one task of an array job back into the queue."""
    # Not SLURM_JOB_ID: one task shares that number with its whole array.
    _call("scontrol", "requeue", f"{job}_{task}")
