"""What is said of a start's parameters, held against the outputs that they give.

Each check yields the statements that are false.
"""

from collections.abc import Iterator

import numpy as np

from bench.audit.models import activation_of, is_complex
from bench.audit.raw import Raw

_AUDIBLE = 0.15  # A unit whose output is this share of the teacher's, or more, is not dead.
_NEAR, _AT = 0.02, 1e-7  # errors that a loss at rounding allows, and errors that allow no visible loss
_VISIBLE = 1e-3  # as a share of the labels' power


def _miss(start: int, raw: Raw) -> float:
    """The mean square of the student's output less the teacher's, as a share of the labels' power."""
    miss = raw.last_outputs(start).sum(axis=1) - raw.teacher_outputs.sum(axis=1)
    return float(np.mean(np.abs(miss) ** 2)) / max(raw.label_power, 1e-300)


def of_fate(start: int, fate: str, raw: Raw) -> Iterator[str]:
    """The noise of labels and of batches hides in a recorded loss what the outputs show."""
    power = np.mean(np.abs(raw.last_outputs(start).sum(axis=1)) ** 2) / max(raw.label_power, 1e-300)
    # "Dead" speaks of the phases, so a thin sector may be left. Its loss is checked, where that is known.
    should_be_silent = fate == "collapsed" or (fate == "dead" and raw.is_of_batches)
    if should_be_silent and raw.label_power and power > _AUDIBLE**2:
        yield f"the start is not {fate}: it has an output"
    if fate == "converged" and raw.label_power and power < _AT:
        yield "the start is not converged: it is silent"
    if "teacher" in raw.spec and raw.label_power and fate in ("stalled", "dead", "collapsed"):
        width = raw.spec["teacher"].get("width", 1)
        if _miss(start, raw) < _VISIBLE / 10 / width**2:
            yield f"the start is not {fate}: its output is the teacher's"


def of_dead_units(start: int, count: float | None, raw: Raw) -> Iterator[str]:
    if count:
        powers = np.mean(np.abs(raw.last_outputs(start)) ** 2, axis=0)
        if count > np.sum(powers < _AUDIBLE**2 * raw.label_power):
            yield "a unit that is called dead has an output"


def of_errors(start: int, errors: dict[str, float], raw: Raw) -> Iterator[str]:
    """A student that is built like its teacher has no error left where it gives the teacher's output."""
    student, teacher = raw.spec["student"], raw.spec["teacher"]
    if any(
        of(student) != of(teacher) for of in (activation_of, is_complex, lambda units: units.get("width", 1))
    ):
        return
    share = _miss(start, raw)
    name = max(errors, key=errors.__getitem__)
    if share < 1e-14 and raw.label_power and errors[name] > _NEAR:
        yield f"the {name} has an error of {errors[name]:.2g}, but the output is the teacher's"
    if share > _VISIBLE and errors[name] < _AT:
        yield "no error is left, but the output is not the teacher's"
