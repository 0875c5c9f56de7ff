"""The report's sections, in their order.

Each module has a `QUESTION` for the table of answers, and `findings(*experiments)`, which gets the results of
its presets. Its docstring is the section's text.
"""

import tomllib
from types import ModuleType
from typing import Any, NamedTuple

import fastneuron as fn
from fastneuron.paper.sections import (
    activations,
    basins,
    chance,
    dimensions,
    experiments,
    gradients,
    inputs,
    networks,
    optimizers,
    rates,
    samples,
    stages,
    wide_relu,
    widths,
    window,
)


class Section(NamedTuple):
    title: str
    module: ModuleType
    presets: dict[str, dict[str, Any]]  # each with the overrides that make it quick

    @property
    def name(self) -> str:
        return self.module.__name__.rpartition(".")[2]

    @property
    def question(self) -> str:
        return self.module.QUESTION


def _only(preset: str, *names: str) -> dict[str, Any]:
    """The override that keeps these of a preset's cases."""
    cases = tomllib.loads(fn.preset_path(preset).read_text(encoding="utf-8"))["sweep"]["cases"]
    return {"sweep.cases": [case for case in cases if case["name"] in names]}


SECTIONS = [
    Section("Learner against teacher", rates, {"paper-rates": {}, "paper-constant-step": {}}),
    Section("Networks", networks, {"paper-networks": {"sweep.student.width": [1, 2, 4, 16, 64]}}),
    Section("The paper's experiments", experiments, {"paper-experiments": {}}),
    Section("Stages of convergence", stages, {"paper-stages": {}}),
    Section("Basins", basins, {"paper-basins": {"repeats": 1000}}),
    Section(
        "Higher dimensions, and a bias",
        dimensions,
        {"paper-dimensions": {}, "paper-bias": {"sweep.seed": [0, 1]}},
    ),
    Section(
        "Finite samples",
        samples,
        {
            "paper-finite-samples": {"sweep.data.samples": [3e2, 1e3, 3e3], "descent.steps": 5e4},
            "paper-sampling-floor": {"sweep.data.samples": [1e3, 1e4, 1e5]},
        },
    ),
    Section(
        "The t⁻¹ law from samples",
        window,
        {
            "paper-narrow-window": {
                "sweep.seed": [0],
                "sweep.cases": [
                    {"name": "narrow window", "data.samples": 4e6, "descent.edge_window": 5e-5},
                    {"name": "automatic window", "data.samples": 1e5, "descent.edge_window": "auto"},
                ],
                "descent.steps": 4e3,
            }
        },
    ),
    Section("Other gradients", gradients, {"paper-gradients": {"sweep.seed": [0, 1]}}),
    Section("Momentum and Adam", optimizers, {"optimizers": {"repeats": 32, "descent.steps": 3e4}}),
    Section(
        "Wide students: the chance of convergence",
        chance,
        {"paper-chance": {"repeats": 48, "sweep.data.dim": [1, 32], "sweep.student.width": [1, 4]}},
    ),
    Section(
        "Wide students: the rate",
        widths,
        {"paper-widths": {"repeats": 16, "descent.steps": 1e5, "sweep.student.width": [2, 4]}},
    ),
    Section(
        "Wide ReLU students",
        wide_relu,
        {
            "paper-wide-relu": {"sweep.data.dim": [3], "sweep.student.width": [1, 3], "descent.steps": 1e5},
            "paper-wide-relu-samples": {"sweep.seed": [0], "data.samples": 2e5},
        },
    ),
    Section("Other inputs", inputs, {"paper-inputs": {"sweep.seed": [0], "record.per_decade": 10}}),
    Section(
        "Other activations, and complex labels",
        activations,
        {
            "paper-real-part": {"sweep.seed": [0], "repeats": 4},
            "paper-real-activations": {"descent.steps": 1e5}
            | _only("paper-real-activations", "relu, width", "erf, width"),
            "paper-complex-activations": {"repeats": 4, "descent.steps": 2e3}
            | _only("paper-complex-activations", "crelu, width"),
        },
    ),
]
