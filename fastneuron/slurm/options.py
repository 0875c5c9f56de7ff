"""What a user may ask of Slurm, checked and turned into sbatch's options."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fastneuron.arguments import checked
from fastneuron.errors import BadInput
from fastneuron.spec.values import choice, count, shown

DEVICES = ("cpu", "cuda")
WARNING_SECONDS = 120  # before the time limit, to save and requeue

# Options of sbatch that the job's working rests on, and what to do instead.
_RESERVED = {
    ("--array", "-a"): "use --tasks and --max-running",
    ("--time", "-t"): "use submit's own --time",
    ("--output", "-o", "--open-mode"): "the logs go into the sweep's folder",
    ("--signal",): "tasks use it to save before the time limit",
    ("--wrap", "--test-only"): "use --dry-run to see the script",
}


@dataclass(frozen=True)
class JobOptions:
    """All but `tasks` and `max_running` are for each task."""

    partition: str | None = None
    account: str | None = None
    time: str | None = None
    cpus: int = 1
    mem: str | None = None
    gpus: str | None = None  # "1", or with a type, "a100:1"
    device: str | None = None  # by default cuda if there are GPUs
    tasks: int | None = None
    max_running: int | None = None
    max_requeues: int = 20
    setup: Sequence[str] = ()
    sbatch: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name, least in (("cpus", 1), ("tasks", 1), ("max_running", 1), ("max_requeues", 0)):
            if (value := getattr(self, name)) is not None:
                option = f"--{name.replace('_', '-')}"
                object.__setattr__(self, name, checked(option, count(least, 10**6), value))
        for name in ("setup", "sbatch"):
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

    @property
    def task_device(self) -> str:
        return self.device or ("cuda" if self.gpus else "cpu")

    def for_sbatch(self, tasks: int) -> list[str]:
        others = [_other_option(text) for text in self.sbatch]
        has_gpus = any(option.startswith(("--gres=", "--gpus", "-G")) for option in others)
        gpus = self.gpus or (1 if self.task_device == "cuda" and not has_gpus else None)
        named = {
            "array": f"0-{tasks - 1}" + (f"%{self.max_running}" if self.max_running else ""),
            "partition": self.partition,
            "account": self.account,
            "time": self.time,
            "cpus-per-task": self.cpus,
            "mem": self.mem,
            "gres": gpus and f"gpu:{gpus}",
            "signal": f"B:USR1@{self._warning_seconds()}",  # B: to the script's own process
        }
        return [f"--{name}={value}" for name, value in named.items() if value is not None] + others

    def _warning_seconds(self) -> int:
        limit = 0 if self.time is None else seconds_of(str(self.time))
        return min(WARNING_SECONDS, max(limit, 60) // 4) if limit else WARNING_SECONDS


def _texts(value: Any) -> list[str]:
    texts = value if isinstance(value, list) else [value]
    if not all(isinstance(text, str) and "\0" not in text for text in texts):
        raise ValueError(f"must be text, or a list of texts, not {shown(value)}")
    return texts


def seconds_of(time: str) -> int:
    """A time limit in any of sbatch's forms; 0 is none."""
    if time.upper() in ("UNLIMITED", "INFINITE"):
        return 0
    if not (match := re.fullmatch(r"(?:(\d{1,6})-)?(\d{1,9}(?::\d{1,9}){0,2})", time)):
        raise BadInput(
            f"--time must be minutes, hours:minutes:seconds or days-hours, such as 4:00:00, not {shown(time)}"
        )
    parts = [int(part) for part in match[2].split(":")]
    units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    return int(match[1] or 0) * 86400 + sum(part * unit for part, unit in zip(parts, units, strict=False))


def _other_option(text: str) -> str:
    """One option as one argument, whether written `--qos=long`, `--qos long` or `-q long`."""
    if not (match := re.fullmatch(r"(--[a-z][\w-]*)(?:[= ](.*))?|(-[A-Za-z]) ?(.*)", str(text), re.S)):
        raise BadInput(f"--sbatch takes one option of sbatch, such as --sbatch=--qos=long, not {text!r}")
    name, value = (match[1], match[2]) if match[1] else (match[3], match[4])
    for names, fix in _RESERVED.items():
        if any(reserved.startswith(name) for reserved in names):  # sbatch takes abbreviations
            raise BadInput(f"--sbatch cannot set {name}: {fix}")
    if value and re.search(r" --[a-z]", value) and "comment" not in name:
        raise BadInput(f"--sbatch takes one option, not {text!r}; repeat --sbatch for each")
    return name if value is None else f"{name}={value}" if match[1] else name + value
