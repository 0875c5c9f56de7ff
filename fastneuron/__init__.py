"""Measure how fast complex and real neurons learn by gradient descent.

    import fastneuron as fn

    path = fn.run("complex-learns-real")  # a preset, a TOML file or a dict
    results = fn.load(path)  # an xarray.Dataset
    print(fn.fit_rate(results))

`run`, `submit`, `status` and `collect` make results. `load` and `cells_of` read them. `fit_rate`,
`fit_scaling` and `plot` analyse them. docs/python.md lists every call, and docs/code.md is a map of the
source.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastneuron.exceptions import BadInput, FastneuronError, Stopped

if TYPE_CHECKING:
    from fastneuron.analysis import (
        FATES,
        Rate,
        Scaling,
        errors,
        fit_rate,
        fit_scaling,
        fit_stages,
        fit_starts,
        hitting_times,
        overlaps,
        start_fates,
    )
    from fastneuron.api import run, submit
    from fastneuron.collecting import collect
    from fastneuron.curvature import curvatures
    from fastneuron.gradients import Gradient, population_gradient, sampled_gradient
    from fastneuron.loading import load
    from fastneuron.models import Network, Neuron
    from fastneuron.plots import plot
    from fastneuron.presets import preset_path
    from fastneuron.slurm.queue import status
    from fastneuron.sweep.reading import cells_of
    from fastneuron.taking_out import model_at, samples, teacher_of


# The module of each public name. It is imported on first use, so that `--help` is quick and reading results
# never loads the compiler.
_HOMES = {
    "FATES": "analysis",
    "Gradient": "gradients",
    "Network": "models",
    "Neuron": "models",
    "Rate": "analysis",
    "Scaling": "analysis",
    "cells_of": "sweep.reading",
    "collect": "collecting",
    "curvatures": "curvature",
    "errors": "analysis",
    "fit_rate": "analysis",
    "fit_scaling": "analysis",
    "fit_stages": "analysis",
    "fit_starts": "analysis",
    "hitting_times": "analysis",
    "load": "loading",
    "model_at": "taking_out",
    "overlaps": "analysis",
    "plot": "plots",
    "population_gradient": "gradients",
    "preset_path": "presets",
    "run": "api",
    "sampled_gradient": "gradients",
    "samples": "taking_out",
    "start_fates": "analysis",
    "status": "slurm.queue",
    "submit": "api",
    "teacher_of": "taking_out",
}

__all__ = [
    "FATES",
    "BadInput",
    "FastneuronError",
    "Gradient",
    "Network",
    "Neuron",
    "Rate",
    "Scaling",
    "Stopped",
    "cells_of",
    "collect",
    "curvatures",
    "errors",
    "fit_rate",
    "fit_scaling",
    "fit_stages",
    "fit_starts",
    "hitting_times",
    "load",
    "model_at",
    "overlaps",
    "plot",
    "population_gradient",
    "preset_path",
    "run",
    "sampled_gradient",
    "samples",
    "start_fates",
    "status",
    "submit",
    "teacher_of",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fastneuron' has no attribute {name!r}")
    return globals().setdefault(name, getattr(import_module(f"fastneuron.{_HOMES[name]}"), name))


def __dir__() -> list[str]:
    return __all__
