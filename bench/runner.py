"""fastneuron as a user calls it, into a folder that is thrown away. Any release must be able to run this."""

import math
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import xarray

import fastneuron
from bench.timing import seconds_of
from fastneuron.spec import Spec, load_spec

Keys = Mapping[str, Any]

CREEPING_STEP = 1e-6  # so small that every start is still moving when a timing ends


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


def compiled(spec: Spec) -> Spec:
    """The spec, once its kernels are ready."""
    timed_run(load_spec(spec, {"descent.steps": 1}))
    return spec


def moving_starts(result: xarray.Dataset) -> int:
    """Between the last two rows. The steps of a start at rest cost nothing."""
    before, last = result["weights"].isel(step=[-2, -1]).transpose("step", "repeat", ...).values
    return int((np.abs(last - before).reshape(len(last), -1).sum(1) > 0).sum())


def creeping_step(spec: Spec) -> float:
    """In a high dimension even the usual step is tiny."""
    return min(CREEPING_STEP, spec.descent.step_size / 100)


def creeping(spec: Spec) -> dict[str, Any]:
    """Keys for tiny steps. A wide window costs more, so it stays that of the spec's own step at ψ = π/4."""
    keys, size, data = spec.settings(), spec.descent.step_size, spec.data
    tiny = {"descent.step_size": creeping_step(spec)}
    if keys.get("descent.edge_window") != "auto":
        return tiny
    share = (
        size / data.samples
        if data.mode == "fresh"
        else max(1 / data.samples, size / keys.get("data.batch", math.inf))
    )
    return tiny | {"descent.edge_window": min(math.pi / 4, max(12 * math.sqrt(share), size / 2))}


class StepTimer:
    """The seconds of a step without screening: the best long run less the best short one, a step.

    Each call makes one more of both. Only the last call's answer counts: the best of several differences
    would be the one whose short run was disturbed. A start at rest costs nothing, so one is an error. With
    `may_rest` the time is instead scaled up from the starts that move.
    """

    _SHORT = 2

    def __init__(self, spec: Spec, at_least: float, may_rest: bool = False) -> None:
        self._spec = compiled(load_spec(spec, creeping(spec) | {"descent.screening": False}))
        self._at_least, self._may_rest, self.moving = at_least, may_rest, spec.repeats
        self._steps, self._short, self._long = 2 * self._SHORT, self._run(self._SHORT), math.inf

    def __call__(self) -> float:
        self._short = min(self._short, self._run(self._SHORT))
        self._long = min(self._long, self._run(self._steps))
        wanted = max(self._at_least, 1.5 * self._short)
        while (extra := self._long - self._short) < wanted:
            self._steps = math.ceil(self._steps * 1.5 * wanted / max(extra, wanted / 10))
            self._long = self._run(self._steps)
        return self.seconds

    @property
    def seconds(self) -> float:
        return (self._long - self._short) / (self._steps - self._SHORT) * self._spec.repeats / self.moving

    def _run(self, steps: int) -> float:
        rows = {"record.per_decade": "none", "record.every": steps - 1}
        seconds, result = timed_run(load_spec(self._spec, rows | {"descent.steps": steps}))
        keys = self._spec.settings()
        if not np.isfinite(result["weights"].isel(step=-1)).all():
            raise BenchFailure("a start diverged, so some steps were never made")
        # A small batch may miss a sector, and its start goes on all the same.
        if keys["data.mode"] != "fresh" and "data.batch" not in keys:
            self.moving = moving_starts(result)
        if self.moving < (1 if self._may_rest else self._spec.repeats):
            raise BenchFailure("a start stopped before its last step, so some steps were never made")
        return seconds
