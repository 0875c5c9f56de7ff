"""What a user may ask of Slurm, checked and turned into sbatch's options."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fastneuron.arguments import checked
from fastneuron.exceptions import BadInput
from fastneuron.slurm.passed_on import MEMORY_SIZES, TASK_COUNTS, Option, read_options
from fastneuron.spec.values import choice, count, shown

DEVICES = ("cpu", "cuda")
WARNING_SECONDS = 120  # before the time limit, to save and requeue

# Each of our options, and those of sbatch that would replace it or be refused beside it.
_RIVALS = {
    "partition": ("partition",),
    "account": ("account",),
    "cpus": ("cpus-per-task", "cpus-per-gpu"),
    "mem": MEMORY_SIZES,
    "nodes": ("nodes",),
}
_NOT_PASSED_ON = ("quiet", "wait")  # They would hide the job's number. Submit does the waiting itself.


@dataclass(frozen=True)
class JobOptions:
    """The options of `submit`, checked. All but `tasks` and `max_running` are for each task."""

    partition: str | None = None
    account: str | None = None
    time: str | None = None
    cpus: int | None = None  # By default a task uses all that Slurm gives it.
    mem: str | None = None
    gpus: str | None = None  # "1", or with a type, "a100:1"
    device: str | None = None  # by default cuda if there are GPUs
    nodes: int | None = None  # With it a task is an MPI job; cpus is for a rank, mem and gpus for a node.
    tasks: int | None = None
    max_running: int | None = None
    max_requeues: int = 20
    setup: Sequence[str] = ()
    sbatch: Sequence[str] = ()
    srun: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name, least in (("cpus", 1), ("nodes", 1), ("tasks", 1), ("max_running", 1), ("max_requeues", 0)):
            if (value := getattr(self, name)) is not None:
                option = f"--{name.replace('_', '-')}"
                object.__setattr__(self, name, checked(option, count(least, 10**6), value))
        for name in ("setup", "sbatch", "srun"):
            object.__setattr__(self, name, checked(f"--{name}", _texts, getattr(self, name)))
        if self.device is not None:
            checked("--device", choice(*DEVICES), self.device)
        if self.mem is not None and not re.fullmatch(r"\d+([KMGT]B?)?", str(self.mem), re.I):
            raise BadInput(f"--mem must be a whole size such as 8G or 500M, not {shown(self.mem)}")
        if self.gpus is not None and not re.fullmatch(r"([\w.-]+:)?[1-9]\d*", str(self.gpus)):
            raise BadInput(
                "--gpus must be a count such as 1, or a type and a count such as a100:1, "
                f"not {shown(self.gpus)}"
            )
        self._refuse_conflicts()

    @property
    def task_device(self) -> str:
        return self.device or ("cuda" if self.gpus else "cpu")

    @property
    def leaves_gpus_idle(self) -> bool:
        """Whether --sbatch asks for GPUs although nothing says that the cells should use them."""
        return not self.device and not self.gpus and bool(self._passed_gpus())

    @property
    def waits(self) -> bool:
        """Whether --sbatch=--wait was given, so that submitting lasts until the job ends."""
        return bool(self._passed("wait"))

    def for_sbatch(self, tasks: int) -> list[str]:
        """sbatch's options for an array of so many tasks: ours, and then those that the user passes on."""
        gpus = self.gpus or (1 if self.task_device == "cuda" and not self._passed_gpus() else None)
        # sbatch keeps only the last --gres.
        resources = [f"gpu:{gpus}" if gpus else None, *(option.value for option in self._passed("gres"))]
        has_task_count = bool(self._passed(*TASK_COUNTS))
        named = {
            "array": f"0-{tasks - 1}" + (f"%{self.max_running}" if self.max_running else ""),
            "partition": self.partition,
            "account": self.account,
            "time": self.time,
            "nodes": self.nodes or (None if self._passed("nodes") else 1),
            "ntasks": 1 if self._passed("gpus-per-task") and not has_task_count and not self.nodes else None,
            **(self._ranks() if self.nodes and not has_task_count else {}),
            "cpus-per-task": self.cpus,
            "mem": self.mem,
            "gres": ",".join(filter(None, resources)) or None,
            # With B the signal goes to the script's own process, and without it to the ranks.
            "signal": f"{'' if self.nodes else 'B:'}USR1@{self._warning_seconds()}",
        }
        others = [
            option.argument for option in self._passed_on if option.name not in ("gres", *_NOT_PASSED_ON)
        ]
        return [f"--{name}={value}" for name, value in named.items() if value is not None] + others

    def for_srun(self) -> list[str]:
        """The options of the srun that starts a task's ranks.

        The CPUs are named again, since some releases of srun do not inherit them from the job. All releases
        inherit its --export, and under NONE the ranks would not get what the set-up lines exported.
        """
        cpus = [self.cpus, *(option.value for option in self._passed("cpus-per-task"))]
        sizes = [f"--cpus-per-task={count}" for count in cpus if count]
        return ["--kill-on-bad-exit", "--export=ALL", *sizes, *self.srun]

    def _ranks(self) -> dict[str, int | str | None]:
        """The options that start one rank on each node, or one for each GPU that the ranks can use."""
        if self.gpus:
            return {"ntasks-per-node": int(str(self.gpus).rpartition(":")[2])}
        asked = Counter[str]()
        for option in self._passed_gpus() if self.task_device == "cuda" else ():
            asked[option.name] += option.gpus
        if asked["gpus"] and asked["gpus-per-task"]:
            return {"ntasks": asked["gpus"] // asked["gpus-per-task"]}
        if asked["gpus"]:  # Slurm may spread a total unevenly, so each rank is tied to a GPU of that type
            one = re.sub(r"\d+$", "1", str(self._passed("gpus")[0].value))
            return {"ntasks": asked["gpus"], "gpus-per-task": None if "," in one else one}
        sockets = [one.value or "" for one in self._passed("sockets-per-node")]
        by_socket = asked["gpus-per-socket"] * sum(int(count) for count in sockets if count.isdecimal())
        on_node = asked["gres"] or asked["gpus-per-node"] or by_socket
        return {"ntasks-per-node": on_node // (asked["gpus-per-task"] or 1) or 1}

    @cached_property
    def _passed_on(self) -> list[Option]:
        return read_options(self.sbatch)

    def _passed(self, *names: str) -> list[Option]:
        """Those of the options given with --sbatch that have one of these names."""
        return [option for option in self._passed_on if option.name in names]

    def _passed_gpus(self) -> list[Option]:
        return [option for option in self._passed_on if option.gpus]

    def _refuse_conflicts(self) -> None:
        """Refuse options that set one thing twice, that do not apply, or that would leave CPUs idle."""
        rivals = {ours: self._passed(*theirs) for ours, theirs in _RIVALS.items()}
        for ours, theirs in (rivals | {"gpus": self._passed_gpus()}).items():
            if getattr(self, ours) is not None and theirs:
                raise BadInput(f"--{ours} and --sbatch={theirs[0].argument} set the same thing; give one")
        for text in self.srun:
            if not self.nodes:
                raise BadInput("--srun goes with --nodes")
            if not re.fullmatch(r"--[a-z][\w-]*(=.*)?", text):
                raise BadInput(
                    f"--srun takes one long option of srun, such as --srun=--mpi=pmi2, not {text!r}"
                )
        if self.nodes:
            return
        # Without a size for each, the CPUs of several of Slurm's tasks all go to our one process.
        sized = self.cpus or self._passed("cpus-per-task")
        for option in self._passed("nodes", *(TASK_COUNTS if sized else ())):
            if option.value not in ("1", "1-1"):
                raise BadInput(
                    f"--sbatch={option.argument} would leave CPUs idle, as a task is one process on one "
                    "node; size it with --cpus, spread the cells with --tasks, or each cell with --nodes"
                )

    def _warning_seconds(self) -> int:
        """How long before the time limit a task is told to save. A short limit gives up only a quarter."""
        limit = 0 if self.time is None else seconds_of(str(self.time))
        return min(WARNING_SECONDS, max(limit, 60) // 4) if limit else WARNING_SECONDS


def _texts(value: Any) -> list[str]:
    """One text or a list of texts, as a list."""
    texts = value if isinstance(value, list) else [value]
    if not all(isinstance(text, str) and "\0" not in text for text in texts):
        raise ValueError(f"must be text, or a list of texts, not {shown(value)}")
    return texts


def seconds_of(time: str) -> int:
    """The seconds of a time limit in any of sbatch's forms; 0 means no limit."""
    if time.upper() in ("UNLIMITED", "INFINITE"):
        return 0
    if not (match := re.fullmatch(r"(?:(\d{1,6})-)?(\d{1,9}(?::\d{1,9}){0,2})", time)):
        raise BadInput(
            f"--time must be minutes, hours:minutes:seconds or days-hours, such as 4:00:00, not {shown(time)}"
        )
    parts = [int(part) for part in match[2].split(":")]
    units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    return int(match[1] or 0) * 86400 + sum(part * unit for part, unit in zip(parts, units, strict=False))
