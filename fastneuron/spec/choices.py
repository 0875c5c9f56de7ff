"""The defaults that fastneuron chooses to suit a spec, and may choose better in a later release.

A stored spec names those of these keys that were left unset. When they are unset again, a result goes on
with its stored values. So a choice can change here without any effect on existing results.
"""

import math
from typing import Any

from fastneuron.spec.step_size import default_step_size
from fastneuron.spec.tables import Tables

CHOSEN_KEYS = frozenset({"student.init_scale", "descent.step_size"})
_FULL_SCALE_WIDTH = 32


def choices(spec: Tables) -> dict[str, Any]:
    """Today's value for each of CHOSEN_KEYS."""
    return {"student.init_scale": _init_scale(spec), "descent.step_size": default_step_size(spec)}


def _init_scale(spec: Tables) -> float | None:
    """None stands for 1/√(2·dim). A network starts smaller where its units would add up to too much."""
    student, inputs, width = spec.student, 2 * spec.data.dim, spec.student.width or 1
    if student.output_weights:
        return (inputs * width) ** -0.5
    return inputs**-0.5 * math.sqrt(_FULL_SCALE_WIDTH / width) if width > _FULL_SCALE_WIDTH else None
