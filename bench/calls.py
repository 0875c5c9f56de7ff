"""What a user does with a spec and its result, in Python and as a command, in any release."""

import itertools
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

import fastneuron
from bench.commands import Finished, command
from bench.runner import Keys
from bench.timing import seconds_of
from bench.works import exact, steps
from fastneuron.spec.tables import nested

BY_START = ("start_fates", "errors", "hitting_times")
INSIDE = ("samples", "model_at", "teacher_of", "overlaps", "curvatures")
IN_PYTHON_ONLY = (*BY_START, *INSIDE)
GOING_ON = ("run from its end", "run it for one more step")
FITTED = steps(3000) | {"record.per_decade": 20}  # long enough to show a law
SMALL_CELL = exact(1, 1) | FITTED
_LEVEL = 1e-3


class Subject:
    """A run or a sweep. Its result is made when a call first needs it."""

    def __init__(self, keys: Keys, folder: Path) -> None:
        self._source, self._figure = folder / "spec.toml", folder / "figure.png"
        self._source.write_text(tomli_w.dumps(nested(keys)))
        suffix = "" if any(key.startswith("sweep.") for key in keys) else ".h5"
        self._unused = (folder / f"{index}{suffix}" for index in itertools.count())
        self._collected = folder / "collected.h5"
        self._more_steps = itertools.count(int(keys.get("descent.steps", 0)) + 1)

    @cached_property
    def _result(self) -> Path:
        return fastneuron.run(self._source, next(self._unused), progress=False)

    def _going_on(self, call: str) -> tuple[Path, list[str]]:
        """The output and the overrides. Only one step is taken, so that the rest of the work shows."""
        if call == "run from its end":
            return next(self._unused), [f"student.start_from={self._result}", "descent.steps=1"]
        return self._result, [f"descent.steps={next(self._more_steps)}"]

    def in_python(self, call: str) -> float:
        if call == "run":
            self._result = out = next(self._unused)
            return seconds_of(lambda: fastneuron.run(self._source, out, progress=False))
        result = self._result
        if call in GOING_ON:
            out, overrides = self._going_on(call)
            return seconds_of(lambda: fastneuron.run(result, out, overrides=overrides, progress=False))
        works: dict[str, Callable[[], Any]] = {
            "samples": lambda: fastneuron.samples(result),
            "model_at": lambda: fastneuron.model_at(result, 0),
            "teacher_of": lambda: fastneuron.teacher_of(result),
            "overlaps": lambda: fastneuron.overlaps(result),
            "curvatures": lambda: fastneuron.curvatures(result),
            "status": lambda: fastneuron.status(result),
            "rate": lambda: fastneuron.fit_rate(fastneuron.load(result)),
            "plot": lambda: fastneuron.plot(fastneuron.load(result), self._figure),
            "collect": lambda: fastneuron.collect(result, self._collected, overwrite=True),
            "start_fates": lambda: fastneuron.start_fates(result),
            "errors": lambda: fastneuron.errors(result),
            "hitting_times": lambda: fastneuron.hitting_times(result, _LEVEL),
            "scaling of time": lambda: fastneuron.fit_scaling(result, "hitting_time", "data.dim", _LEVEL),
            "scaling of floor": lambda: fastneuron.fit_scaling(result, "floor", "data.dim"),
            "scaling with figure": lambda: fastneuron.plot(
                fastneuron.fit_scaling(result, "hitting_time", "data.dim", _LEVEL), self._figure
            ),
        }
        return seconds_of(works[call])

    def as_command(self, call: str) -> Finished:
        if call in GOING_ON:
            result, overrides = self._going_on(call)
            return command("run", self._result, "-o", result, *(f"--set={each}" for each in overrides))
        if call.startswith("scaling"):
            of = ["floor"] if call.endswith("floor") else ["hitting_time", "--level", str(_LEVEL)]
            out = ["-o", str(self._figure)] * call.endswith("figure")
            return command("scaling", self._result, "--against", "data.dim", "--of", *of, *out)
        if call == "run":
            self._result = next(self._unused)
            return command("run", self._source, "-o", self._result)
        options = {"plot": ["-o", self._figure], "collect": ["-o", self._collected, "--overwrite"]}
        return command(call, self._result, *options.get(call, []))


def gradient_call(dim: int, samples: int) -> Callable[[], object]:
    """One gradient of a neuron from these many samples, or the exact one for none."""
    generator = np.random.default_rng(0)
    student, teacher = (fastneuron.Neuron(generator.normal(size=2 * dim), phase) for phase in (0.9, 1.2))
    if not samples:
        return lambda: fastneuron.population_gradient(student, teacher)
    x = generator.normal(size=(samples, 2 * dim))
    y = teacher(x)
    return lambda: fastneuron.sampled_gradient(student, x, y)
