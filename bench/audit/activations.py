"""The activations that the audit draws, each written out in NumPy. Nothing here comes from fastneuron."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import erf, expit


class Known(NamedTuple):
    kinds: tuple[str, ...]  # of the units that it suits
    values: Callable[[Any, Any], Any]  # from a, or from z for complex units, and from the parameter
    parameters: tuple[float, float] | None = None  # the range in which p is drawn, if it has one


def _direction(z: Any) -> Any:
    return np.exp(1j * np.angle(z))


_REAL, _COMPLEX = ("real",), ("complex",)

NAMES = {
    "relu": Known(_REAL, lambda a, p: np.maximum(a, 0)),
    "leaky_relu": Known(_REAL, lambda a, p: np.where(a > 0, a, p * a), (0, 0.5)),
    "erf": Known(_REAL, lambda a, p: erf(a / np.sqrt(2))),
    "tanh": Known(_REAL, lambda a, p: np.tanh(a)),
    "softplus": Known(_REAL, lambda a, p: np.logaddexp(a, 0)),
    "gelu": Known(_REAL, lambda a, p: a * (1 + erf(a / np.sqrt(2))) / 2),
    "square": Known(_REAL, lambda a, p: a * a),
    "linear": Known(_REAL + _COMPLEX, lambda z, p: z),
    "zrelu": Known(_COMPLEX, lambda z, phase: z * (np.abs(np.angle(z)) <= phase)),
    "crelu": Known(_COMPLEX, lambda z, p: np.maximum(z.real, 0) + 1j * np.maximum(z.imag, 0)),
    "modrelu": Known(_COMPLEX, lambda z, p: np.maximum(np.abs(z) + p, 0) * _direction(z), (-1, 0.3)),
    "cardioid": Known(_COMPLEX, lambda z, p: z * np.cos(np.angle(z) / 2) ** 2),
    "intensity": Known(_COMPLEX, lambda z, p: np.abs(z) ** 2),
}
FORMULAS = {
    "abs(a)": Known(_REAL, lambda a, p: np.abs(a)),
    "a/(1 + exp(-p*a))": Known(_REAL, lambda a, p: a * expit(p * a), (0.5, 2)),
    "1/(1 + exp(-a))": Known(_REAL, lambda a, p: expit(a)),
    "z/(1 + abs(z))": Known(_COMPLEX, lambda z, p: z / (1 + np.abs(z))),
}
ACTIVATIONS = NAMES | FORMULAS

# With real labels, there is an exact loss between any two activations of one of these groups.
SECTORS = {"relu", "zrelu"}
RAMPS = {"relu", "leaky_relu", "linear", "abs(a)"}
SMOOTH = {"erf", "tanh", "softplus", "gelu", "square", "linear", "a/(1 + exp(-p*a))", "1/(1 + exp(-a))"}
