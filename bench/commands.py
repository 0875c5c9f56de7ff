"""Commands timed from outside, as a user's shell would."""

import os
import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import fastneuron
from bench.runner import BenchFailure, scratch_folder
from fastneuron.spec import Spec

_LAUNCHER = Path(__file__).with_name("launcher.py")


class Finished(NamedTuple):
    seconds: float
    peak_bytes: int  # resident, of its largest process


def checkout_in_use() -> Path:
    return Path(fastneuron.__file__).parents[1]


def command(*arguments: object, environment: Mapping[str, str] | None = None) -> Finished:
    """By the fastneuron that this process has imported."""
    words = [sys.executable, "-P", "-m", "fastneuron", *map(str, arguments)]
    done = subprocess.run(
        [sys.executable, "-I", "-S", _LAUNCHER, *words],
        env={**os.environ, "PYTHONPATH": str(checkout_in_use()), **(environment or {})},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise BenchFailure(f"{shlex.join(words)} ended with status {done.returncode}: {done.stderr}")
    seconds, peak_bytes = done.stdout.split()[-2:]
    return Finished(float(seconds), int(peak_bytes))


def run_command(
    spec: Spec, out: Path | None = None, environment: Mapping[str, str] | None = None
) -> Finished:
    """`fastneuron run`, from nothing."""
    with scratch_folder() as folder:
        (folder / "spec.toml").write_text(spec.to_toml())
        return command("run", folder / "spec.toml", "-o", out or folder / "run.h5", environment=environment)


def first_and_second_run(spec: Spec) -> tuple[float, float]:
    """The seconds of the command with nothing compiled, and of the same again."""
    with scratch_folder() as folder:
        # The temporary folder is the cache's second home, so it must be empty too.
        empty = {"FASTNEURON_CACHE_DIR": str(folder / "cache"), "TMPDIR": str(folder)}
        return run_command(spec, environment=empty).seconds, run_command(spec, environment=empty).seconds
