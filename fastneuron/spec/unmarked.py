"""Reading the specs that releases 0.1 and 0.2 stored, which do not say what was left to the defaults.

A key counts as left unset if it holds the default of its day. Later releases mark such keys, so nothing here
ever changes or grows.
"""

import math
from collections.abc import Mapping
from typing import Any

from fastneuron.spec.tables import Tables

_SCALE, _STEP = "student.init_scale", "descent.step_size"


def omitted_values(spec: Tables) -> dict[str, float]:
    """The values that release 0.1 used and did not store: the init_scale of a wide network, if it is one."""
    student = spec.student
    is_wide = not (student.weights or student.output_weights) and (student.width or 0) > 32
    return {_SCALE: (2 * spec.data.dim) ** -0.5} if is_wide else {}


def keys_left_unset(spec: Tables) -> frozenset[str]:
    """The keys that hold the default of either release."""
    tried: list[Mapping[str, float | None]] = [*_defaults(spec), omitted_values(spec)]
    return frozenset(key for defaults in tried for key, value in defaults.items() if spec.value(key) == value)


def without_omitted(spec: Tables, identity: dict[str, Any]) -> dict[str, Any]:
    """The identity of a stored spec, as release 0.1 knew it."""
    omitted = omitted_values(spec)
    return {key: value for key, value in identity.items() if omitted.get(key) != value}


def _defaults(spec: Tables) -> list[dict[str, float | None]]:
    """The default init_scale and step size for this spec: those of release 0.2, and those of 0.1."""
    student, width, scale = spec.student, spec.student.width or 1, None
    if student.output_weights:
        scale = (2 * spec.data.dim * width) ** -0.5
    elif omitted := omitted_values(spec):
        scale = omitted[_SCALE] * math.sqrt(32 / width)
    curvatures = [10.0]
    if outputs := spec.value("teacher.output_weights"):
        curvatures.append(sum(map(abs, outputs)) * spec.value("teacher.width") / len(outputs) / 2)
    for outputs in student.output_weights or ():
        curvatures.append(sum(abs(o * o) for o in outputs) * width / len(outputs))
    step = 1 / (max(curvatures) * max((1, *(spec.data.scales or ()))) ** 2)
    if spec.descent.optimizer == "adam":
        step = min(step, 0.01)
    return [{_SCALE: None if student.weights else scale, _STEP: step}, {_SCALE: None, _STEP: step}]
