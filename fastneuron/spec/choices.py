"""The defaults that fastneuron chooses to suit a spec, and may choose better in a later release.

A stored spec names those of these keys that were left unset. When they are unset again, a result goes on
with its stored values. So a choice can change here without any effect on existing results.
"""

import math
from collections.abc import Collection
from typing import TYPE_CHECKING

from fastneuron.spec.journey import Journey
from fastneuron.spec.magnitudes import FactsOf, of_teacher
from fastneuron.spec.response import RUNG
from fastneuron.spec.step_size import default_step_size
from fastneuron.spec.tables import Tables

if TYPE_CHECKING:
    from fastneuron.spec.resolved import Spec

INIT_SCALE, STEP_SIZE = "student.init_scale", "descent.step_size"
CHOSEN_KEYS = frozenset({INIT_SCALE, STEP_SIZE})
_FULL_SCALE_WIDTH = 32  # A wider network starts with smaller weights.
_SCALES = 1e-50, 1e50  # the range of a start that was moved
_SHALLOWEST, _STEEPEST = 0.24, 2.1  # the limits of a start's squared slope, over that at the last size


def with_choices(spec: "Spec", keys: Collection[str], facts_of: FactsOf) -> "Spec":
    """The spec with this release's values for `keys`, which are some of the CHOSEN_KEYS."""
    spec = spec.changed({INIT_SCALE: _usual_scale(spec)} if INIT_SCALE in keys else {}, keys)
    # A gated unit has the same slopes at every size, so its start needs no reading of a file.
    may_move_start = INIT_SCALE in keys and not spec.student.activation_used.is_gated
    if not (may_move_start or STEP_SIZE in keys):
        return spec
    sizes = facts_of(spec.data.file).magnitudes if spec.data.file else of_teacher(spec)
    if may_move_start and sizes.are_usable and (rungs := _rungs_to_move(Journey.of(spec, sizes))):
        scale = RUNG**rungs * spec.init_scale_used
        spec = spec.changed({INIT_SCALE: float(f"{min(max(scale, _SCALES[0]), _SCALES[1]):.2g}")})
    return spec.changed({STEP_SIZE: default_step_size(spec, sizes)}) if STEP_SIZE in keys else spec


def _rungs_to_move(journey: Journey) -> int:
    """By how many factors of RUNG the usual start must grow, so that one step size suits the whole run."""

    def steepness(size: float) -> float:
        return journey.unit.response(size).slope / last_slope

    rungs, first, last = 0, journey.first_size, journey.last_size
    last_slope = journey.unit.response(last).slope or 1
    while (size := first * RUNG**rungs) < last and steepness(size / journey.spread) < _SHALLOWEST:
        rungs += 1  # A small start would be dead.
    while (size := first * RUNG**rungs) > last and steepness(size) < _SHALLOWEST:
        rungs -= 1  # The unit would be saturated.
    while (size := first * journey.spread * RUNG**rungs) > last and steepness(size) > _STEEPEST:
        rungs -= 1  # A large start would need a much smaller step than the rest of the run.
    return rungs


def _usual_scale(spec: Tables) -> float | None:
    """A smaller init_scale for a network whose units would add up to too much; else None, for the default."""
    data, width = spec.data, spec.student.width or 1
    if spec.student.output_weights:
        return (2 * data.dim * width) ** -0.5
    return data.unit_scale * math.sqrt(_FULL_SCALE_WIDTH / width) if width > _FULL_SCALE_WIDTH else None
