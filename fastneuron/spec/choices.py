"""The defaults that fastneuron chooses to suit a spec, and may choose better in a later release.

A stored spec names those of these keys that were left unset. When they are unset again, a result goes on
with its stored values. So a choice can change here without any effect on existing results.
"""

import math
from collections.abc import Collection
from typing import TYPE_CHECKING

from fastneuron.spec.magnitudes import FactsOf, of_teacher
from fastneuron.spec.step_size import default_step_size
from fastneuron.spec.tables import Tables

if TYPE_CHECKING:
    from fastneuron.spec.resolved import Spec

_SCALE, _STEP = "student.init_scale", "descent.step_size"
CHOSEN_KEYS = frozenset({_SCALE, _STEP})
_FULL_SCALE_WIDTH = 32


def with_choices(spec: "Spec", keys: Collection[str], facts_of: FactsOf) -> "Spec":
    """The spec with today's values for these of CHOSEN_KEYS."""
    spec = spec.changed({_SCALE: _init_scale(spec)} if _SCALE in keys else {}, keys)
    if _STEP not in keys:
        return spec
    sizes = facts_of(spec.data.file).magnitudes if spec.data.file else of_teacher(spec)
    return spec.changed({_STEP: default_step_size(spec, sizes)})


def _init_scale(spec: Tables) -> float | None:
    """None stands for 1/√(2·dim). A network starts smaller where its units would add up to too much."""
    student, inputs, width = spec.student, 2 * spec.data.dim, spec.student.width or 1
    if student.output_weights:
        return (inputs * width) ** -0.5
    return inputs**-0.5 * math.sqrt(_FULL_SCALE_WIDTH / width) if width > _FULL_SCALE_WIDTH else None
