"""Commands timed from outside, as a user's shell would."""

import os
import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from bench.runner import BenchFailure, scratch_folder
from fastneuron.spec import Spec

_LAUNCHER = Path(__file__).with_name("launcher.py")


class Finished(NamedTuple):
    seconds: float
    peak_bytes: int  # resident, of its largest process
    output: str
    messages: str


def python(*arguments: object, environment: Mapping[str, str] | None = None) -> Finished:
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(
        [sys.executable, "-I", "-S", _LAUNCHER, *command],
        env={**os.environ, **(environment or {})},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise BenchFailure(f"{shlex.join(command)} ended with status {done.returncode}: {done.stderr}")
    output, _, measures = done.stdout.rpartition("\n")
    seconds, peak_bytes = measures.split()
    return Finished(float(seconds), int(peak_bytes), output, done.stderr)


def command(*arguments: object, environment: Mapping[str, str] | None = None) -> Finished:
    return python("-m", "fastneuron", *arguments, environment=environment)


def run_command(
    spec: Spec, out: Path | None = None, environment: Mapping[str, str] | None = None
) -> Finished:
    """`fastneuron run`, from nothing."""
    with scratch_folder() as folder:
        (folder / "spec.toml").write_text(spec.to_toml())
        return command("run", folder / "spec.toml", "-o", out or folder / "run.h5", environment=environment)
