"""fastneuron as a user calls it, into a folder that is thrown away."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import xarray

import fastneuron
from bench.timing import seconds_of
from fastneuron.spec import Spec


class BenchFailure(Exception):
    """A figure would not mean what its table says."""


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="fastneuron-bench-") as folder:
        yield Path(folder)


def timed_run(spec: Spec, device: str = "cpu") -> tuple[float, xarray.Dataset]:
    """The seconds of one whole `fastneuron.run` call, and its result."""
    with scratch_folder() as folder:
        path = folder / "run.h5"
        seconds = seconds_of(lambda: fastneuron.run(spec, path, device=device, progress=False))
        return seconds, fastneuron.load(path)
