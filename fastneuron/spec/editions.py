"""Defaults that a release changed. A result keeps the ones it was made with.

The defaults in `tables.py` and `rules.py` never change: they are what a key missing from a stored spec
means. A new default goes at the end of CHANGES, and its value is written into each spec that takes it.
An edition is the number of those changes that hold.
"""

import math
from collections.abc import Callable
from typing import Any

from fastneuron.spec.tables import Tables

FULL_SCALE_WIDTH = 32


def unset_values(spec: Tables) -> dict[str, Any]:
    """What keys stood for that earlier editions left unset, where a change has made them worth writing."""
    student = spec.student
    is_wide = not (student.weights or student.output_weights) and (student.width or 0) > FULL_SCALE_WIDTH
    return {"student.init_scale": (2 * spec.data.dim) ** -0.5} if is_wide else {}


def _smaller_start_when_wide(spec: Tables) -> dict[str, Any]:
    """The curvature in the output weights grows as width·scale², and the default step bears only so much."""
    if scale := unset_values(spec).get("student.init_scale"):
        return {"student.init_scale": scale * math.sqrt(FULL_SCALE_WIDTH / spec.value("student.width"))}
    return {}


CHANGES: list[Callable[[Tables], dict[str, Any]]] = [_smaller_start_when_wide]
FIRST, LATEST = 0, len(CHANGES)


def defaults_of(edition: int, spec: Tables) -> dict[str, Any]:
    """That edition's values for those of this spec's keys whose default has ever changed."""
    defaults = unset_values(spec)
    for change in CHANGES[:edition]:
        defaults |= change(spec)
    return defaults
