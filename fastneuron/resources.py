"""What this job was given: cores and memory, as limited by affinity, cgroups and Slurm."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil
from pydantic import ByteSize

PYTHON_BYTES = 500_000_000  # for the interpreter, the compiler and the row buffers

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
_MEBIBYTE = 2**20


def available_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [*_cgroup_values("", "cpu.max"), *_cgroup_values("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    limits = [math.ceil(quota / period) for quota, period in quotas]
    return min([cores, *limits, *_slurm_value("SLURM_CPUS_PER_TASK")])


def available_memory() -> int:
    """Bytes. Free memory is rounded down to a coarse step, so that a resumed run plans alike."""
    machine = psutil.virtual_memory()
    step = machine.total // 8
    free = machine.available // step * step or machine.available
    cgroups = [*_cgroup_values("", "memory.max"), *_cgroup_values("memory", "memory.limit_in_bytes")]
    cpus = [*_slurm_value("SLURM_CPUS_PER_TASK"), *_slurm_value("SLURM_CPUS_ON_NODE"), 1][0]
    slurm = [
        *_slurm_value("SLURM_MEM_PER_NODE"),
        *(cpus * each for each in _slurm_value("SLURM_MEM_PER_CPU")),
    ]
    return min([free, *(limit for (limit,) in cgroups), *(_MEBIBYTE * limit for limit in slurm)])


def size_text(size: float) -> str:
    return ByteSize(int(size)).human_readable(decimal=True, separator=" ")


def _slurm_value(name: str) -> list[int]:
    """The variable's number, if it has one. Slurm writes 0 for no limit."""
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
