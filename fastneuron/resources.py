"""What this job was given: cores and memory, as limited by affinity, cgroups and Slurm."""

import contextlib
import math
import os
import re
import subprocess
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cache
from pathlib import Path, PurePosixPath

import psutil
from pydantic import ByteSize

PYTHON_BYTES = 500_000_000  # for the interpreter, the compiler and the row buffers

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
_MEBIBYTE = 2**20
# Slurm's ways to ask for memory, and how `scontrol show job` shows them.
_MEMORY_REQUESTS = {"NODE": "MinMemoryNode=[1-9]", "CPU": "MinMemoryCPU=[1-9]", "GPU": "MemPerTres="}
# How many processes were started together: by MPICH's or Intel's mpiexec, by Open MPI's, and by srun.
_LAUNCHED = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")

_memory_share: ContextVar[int] = ContextVar("memory_share")
_uses_mpi = ContextVar("uses_mpi", default=False)


def own_cores() -> set[int]:
    """The numbers of the cores that this process may run on."""
    return set(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def available_threads(ranks: int = 1, rivals: int = 1) -> int:
    """How many threads this process should use.

    It is one of so many `ranks` on its node, of which `rivals`, itself included, may run on its cores.
    """
    quotas = [*_cgroup_values("", "cpu.max"), *_cgroup_values("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    limits = [math.ceil(quota / period) for quota, period in quotas]
    if ranks > 1:
        limits += _slurm_value("SLURM_CPUS_ON_NODE")
    shared = [limit // ranks for limit in limits]
    return max(1, min([len(own_cores()) // rivals, *shared, *_slurm_cpus()]))


@contextlib.contextmanager
def memory_share(size: int) -> Iterator[None]:
    """Within this block at most `size` bytes are available. Unlike data.memory, no result records it."""
    token = _memory_share.set(size)
    try:
        yield
    finally:
        _memory_share.reset(token)


def available_memory(ranks: int = 1) -> int:
    """How many bytes this process may use, as one of so many ranks on its node.

    Free memory is rounded down to a coarse step, so that a resumed run plans alike.
    """
    machine = psutil.virtual_memory()
    step = machine.total // 8
    free = machine.available // step * step or machine.available
    cgroups = [*_cgroup_values("", "memory.max"), *_cgroup_values("memory", "memory.limit_in_bytes")]
    most = min([free, _memory_share.get(free), *(limit for (limit,) in cgroups)])
    # `scontrol` is called only if a variable would lower the limit. Under Slurm's own cgroups none does.
    asked = [limit for way, limit in _slurm_memory(ranks) if limit < most and _job_asked_by(way)]
    return min([most, *asked]) // ranks


def slurm_restarts() -> int:
    """How often Slurm has begun this job anew, for whatever reason."""
    return sum(_slurm_value("SLURM_RESTART_COUNT"))


def is_one_of_several() -> bool:
    """Whether mpiexec or srun started other processes with this one. They may be independent tasks."""
    return any(os.environ.get(name, "1") != "1" for name in _LAUNCHED)


@contextlib.contextmanager
def using_mpi() -> Iterator[None]:
    """Within this block, the processes that were started together work together."""
    token = _uses_mpi.set(True)
    try:
        yield
    finally:
        _uses_mpi.reset(token)


def advice_on_mpi() -> str:
    """Advice to append where another process writes our result, if that may be a rank that lacks --mpi."""
    if is_one_of_several() and not _uses_mpi.get():
        return "; for the processes of mpiexec or srun to make one run together, add --mpi (mpi=True)"
    return ""


def size_text(size: float) -> str:
    """So many bytes in words, such as "1.5 GB"."""
    return ByteSize(int(size)).human_readable(decimal=True, separator=" ")


def _slurm_cpus() -> list[int]:
    """The number of CPUs that Slurm gave this task, in a list that is empty outside Slurm."""
    return _slurm_value("SLURM_CPUS_PER_TASK") or _slurm_value("SLURM_CPUS_ON_NODE")


def _slurm_memory(ranks: int) -> Iterator[tuple[str, int]]:
    """The bytes that each of Slurm's memory variables allows, after its way in _MEMORY_REQUESTS."""
    cpus = (ranks > 1 and _slurm_value("SLURM_CPUS_ON_NODE")) or _slurm_cpus() or [1]
    counts = {"NODE": [1], "CPU": cpus, "GPU": _slurm_value("SLURM_GPUS_ON_NODE")}
    for way in _MEMORY_REQUESTS:
        for each in _slurm_value(f"SLURM_MEM_PER_{way}"):
            yield from ((way, _MEBIBYTE * each * count) for count in counts[way])


def _job_asked_by(way: str) -> bool:
    """Whether this job asked for its memory in this way; true if Slurm does not say.

    The variable alone cannot tell, since a job inherits those of the job that submitted it.
    """
    facts = _job_facts(os.environ["SLURM_JOB_ID"]) if "SLURM_JOB_ID" in os.environ else ""
    asked = [name for name, pattern in _MEMORY_REQUESTS.items() if re.search(pattern, facts)]
    return not facts or asked[-1:] == [way]  # memory for each GPU outranks a default of the others


@cache
def _job_facts(job: str) -> str:
    """What `scontrol` shows of a job, or "" if it cannot be asked."""
    command = ["scontrol", "show", "job", job]
    try:
        return subprocess.run(command, capture_output=True, errors="replace", timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):  # as in a container
        return ""


def _slurm_value(name: str) -> list[int]:
    """A list of the variable's number, which is empty if it has none or 0, Slurm's word for no limit."""
    text = os.environ.get(name, "")
    return [int(text)] if text.isdecimal() and int(text) else []


def _cgroup_values(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in these files, for our cgroup and each above it. Version 2 names no controller."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            group = PurePosixPath(path).relative_to("/")
            for folder in (_CGROUPS / controller / level for level in (group, *group.parents)):
                with contextlib.suppress(OSError):
                    words = [word for name in names for word in (folder / name).read_text().split()]
                    if all(word.isdecimal() for word in words):  # "max" and -1 mean no limit
                        yield [int(word) for word in words]
