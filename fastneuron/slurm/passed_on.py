"""The options that a user passes on with --sbatch, read as sbatch reads them.

They may be abbreviated or given as letters. Their full names are needed to refuse those that would break the
job, and to count the GPUs and ranks that they ask for.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from fastneuron.exceptions import BadInput

# Options of sbatch that the job's working rests on, and what to do instead.
_RESERVED = {
    "array": "use --tasks and --max-running",
    "time": "use submit's own --time",
    "signal": "tasks use it to save before the time limit",
    **dict.fromkeys(("output", "open-mode"), "the logs go into the sweep's folder"),
    **dict.fromkeys(("wrap", "test-only", "help", "usage", "version"), "use --dry-run to see the script"),
}
GPU_COUNTS = ("gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task")
MEMORY_SIZES = ("mem", "mem-per-cpu", "mem-per-gpu")
TASK_COUNTS = ("ntasks", "ntasks-per-node", "ntasks-per-gpu")

_LETTERS = {
    **{"A": "account", "a": "array", "C": "constraint", "c": "cpus-per-task", "d": "dependency"},
    **{"G": "gpus", "h": "help", "L": "licenses", "N": "nodes", "n": "ntasks", "o": "output"},
    **{"p": "partition", "Q": "quiet", "q": "qos", "t": "time", "V": "version", "W": "wait", "x": "exclude"},
}
_SWITCH_LETTERS = "hHOQsvVW"  # sbatch reads what follows one of these as further options.
_KNOWN = {*_RESERVED, *GPU_COUNTS, *MEMORY_SIZES, *TASK_COUNTS, *_LETTERS.values()}
_KNOWN |= {"cpus-per-gpu", "gres", "sockets-per-node"}
_CUMULATIVE = ("gres", "mail-type")  # These may be given several times.


class Option(NamedTuple):
    """One option of sbatch."""

    name: str  # in full, if it is one that we must know of
    value: str | None
    argument: str  # the whole option, as sbatch gets it

    @property
    def gpus(self) -> int:
        """How many GPUs it asks for. It may list several types, as in --gres=gpu:a100:2,gpu:v100,ssd:5."""
        items = (self.value or "").split(",")
        if self.name == "gres":
            items = [item for item in items if re.match(r"(gres[:/])?gpu(:|$)", item)]
        elif self.name not in GPU_COUNTS:
            return 0
        counts = [item.rpartition(":")[2] for item in items]
        return sum(int(count) if count.isdecimal() else 1 for count in counts)


def read_options(texts: Sequence[str]) -> list[Option]:
    """Read each text as one option. Two values for one option are refused, as sbatch would drop one."""
    options = list(map(_read, texts))
    first: dict[str, Option] = {}
    for option in options:
        earlier = first.setdefault(option.name, option)
        if earlier.value != option.value and option.name not in _CUMULATIVE:
            raise BadInput(
                f"sbatch would drop {earlier.argument} for {option.argument}; give --sbatch that option once"
            )
    return options


def _read(text: str) -> Option:
    """One option, whether written `--qos=long`, `--qos long`, `--qo=long` or `-q long`."""
    if match := re.fullmatch(r"--([a-z][\w-]*)(?:[= ](.*))?", text, re.S):
        written, value = match.groups()
        meant = [name for name in _KNOWN if name.startswith(written)]
        name = meant[0] if len(meant) == 1 else written
        option = Option(name, value, f"--{written}" if value is None else f"--{written}={value}")
    elif (match := re.fullmatch(r"-([A-Za-z]) ?(.*)", text, re.S)) and not (
        match[1] in _SWITCH_LETTERS and match[2].strip("v")
    ):
        option = Option(_LETTERS.get(match[1], match[1]), match[2] or None, f"-{match[1]}{match[2]}")
    else:
        raise BadInput(f"--sbatch takes one option of sbatch, such as --sbatch=--qos=long, not {text!r}")
    if option.name in _RESERVED:
        raise BadInput(f"--sbatch cannot set --{option.name}: {_RESERVED[option.name]}")
    if option.value and re.search(r" --[a-z]", option.value) and option.name != "comment":
        raise BadInput(f"--sbatch takes one option, not {text!r}; repeat --sbatch for each")
    return option
