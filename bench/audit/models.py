"""The outputs of a result's student and teacher, computed anew. Nothing here comes from fastneuron."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.audit.activations import ACTIVATIONS

Table = dict[str, Any]

PARTS = ("weights", "output_weights", "phase", "parameter", "bias")
_SAMPLES = 20_000


def activation_of(units: Table) -> str:
    return units.get("activation", "zrelu" if is_complex(units) else "relu")


def is_complex(units: Table) -> bool:
    return "complex" in (units["kind"], units.get("units"))


def input_scales(data: Table) -> NDArray[np.float64]:
    return np.tile(np.broadcast_to(data.get("scales", 1), data["dim"]), 2)


def inputs_like(data: Table) -> NDArray[np.float64]:
    """The file's inputs, or new ones of the kind that the run had."""
    if "file" in data:
        return np.load(data["file"])["x"][:_SAMPLES]
    random, shape = np.random.default_rng(0), (_SAMPLES, 2 * data["dim"])
    if data.get("inputs") == "uniform":
        return random.uniform(-1, 1, shape) * math.sqrt(3) * input_scales(data)
    return random.normal(size=shape) * input_scales(data)


def number_of_each_unit(parts: Table, name: str, default: float) -> NDArray[Any]:
    """A bias or an output weight, which a result holds as one part or as two."""
    width = len(np.atleast_2d(parts["weights"]))
    values = np.reshape(parts.get(name, np.full(width, default)), (width, -1))
    return values @ [1, 1j][: values.shape[1]]


def unit_outputs(units: Table, data: Table, parts: Table, x: NDArray[np.float64]) -> NDArray[Any]:
    """By sample and unit, for a model with these arrays."""
    weights, dim = np.atleast_2d(parts["weights"]), data["dim"]
    z = (x[:, :dim] + 1j * x[:, dim:]) @ (weights[:, :dim] - 1j * weights[:, dim:]).T
    z += number_of_each_unit(parts, "bias", 0).conj()
    values = ACTIVATIONS[activation_of(units)].values
    outputs = values(z if is_complex(units) else z.real, parts.get("phase", parts.get("parameter")))
    outputs = outputs * number_of_each_unit(parts, "output_weights", 1)
    return outputs if data.get("labels") == "complex" else outputs.real
