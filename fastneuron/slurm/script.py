"""The batch script. Users' text stays text in it, except the set-up lines, which are shell code by design."""

import re
import shlex
import sys
from pathlib import Path

from fastneuron.exceptions import BadInput
from fastneuron.slurm.options import JobOptions
from fastneuron.spec.values import is_one_line


def sbatch_options(submission: Path, tasks: int, options: JobOptions) -> list[str]:
    """All of sbatch's options for an array of so many tasks. `submission` is the folder for its logs."""
    if "\\" in str(submission):
        raise BadInput(
            "Slurm cannot name its logs in a folder with a backslash in its path; choose another output"
        )
    return [
        f"--job-name=fastneuron-{submission.parent.parent.name[:40]}",
        f"--output={str(submission).replace('%', '%%')}/task-%a.log",
        "--open-mode=append",
        "--requeue",
        *options.for_sbatch(tasks),
    ]


def batch_script(submission: Path, tasks: int, options: JobOptions) -> str:
    """The script that each task runs: the options, the set-up lines, and the start of `task.py`."""
    task = [sys.executable, "-P", "-m", "fastneuron.slurm.task", str(submission)]
    task += ["--device", options.task_device, "--max-requeues", str(options.max_requeues)]
    if options.nodes:
        start = [
            "# Each takes all ranks. On SIGUSR1 they save it, and the first rank requeues the task.",
            shlex.join(["srun", *options.for_srun(), *task, "--mpi"]),
        ]
    else:
        start = [
            "# On SIGUSR1 it saves them and requeues itself; exec lets that signal reach it.",
            f"exec {shlex.join(task)}",
        ]
    lines = [
        "#!/bin/bash",
        *map(_directive, sbatch_options(submission, tasks, options)),
        "",
        *([*options.setup, ""] if options.setup else []),
        "# Task N runs the cells in task-N.json.",
        *start,
    ]
    return "\n".join(lines) + "\n"


def _directive(option: str) -> str:
    """The #SBATCH line for an option, quoted as sbatch needs it.

    No shell reads these lines. sbatch knows quotes, backslashes and #, and expands nothing.
    """
    if not is_one_line(option):
        raise BadInput(
            f"a Slurm script cannot hold a line break or control character; remove it from {option!r}"
        )
    if word := re.search("hetjob|packjob", option, re.I):
        raise BadInput(
            f"sbatch takes the word {word[0]} for a command, even in quotes; remove it from {option!r}"
        )
    name, equals, value = option.partition("=") if option.startswith("--") else ("", "", option)
    if re.search(r"""[\s"'\\#]""", value):
        value = '"' + re.sub(r'(["\\])', r"\\\1", value) + '"'
    return f"#SBATCH {name}{equals}{value}"
