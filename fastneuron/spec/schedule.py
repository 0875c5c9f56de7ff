"""The size of each update t = 1, 2, …: min(step_size, decay/t^decay_power), times the schedule's formula.

This is the one place that says whether the step is constant or can grow. A run may have 1e12 steps, so the
formula is never tried at each t. It is bounded over whole ranges of t, and only doubtful ones are divided.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from fastneuron.arrays import Flags, Floats
from fastneuron.exceptions import BadInput
from fastneuron.formulas import read_formula
from fastneuron.formulas.bounds import Bounds, bounds_of
from fastneuron.formulas.graph import Node
from fastneuron.formulas.pairs import ComplexTerm
from fastneuron.formulas.programs import program_of
from fastneuron.kernels.program import Program
from fastneuron.spec.values import LARGEST_SCALE, shown

TIME = Node("t")
MOST_STEPS = 10**12

_ROUNDING = 1e-13  # A schedule that is negative by less than this is 0.
_PARTS = 16  # into which a doubtful range is divided
_AT_ONCE, _ROUNDS = 512, 256  # So many are divided together, so often: enough to try 1e6 steps singly.


@lru_cache(1024)
def schedule_program(text: str) -> Program:
    """The program that gives a schedule's factor from t. A ValueError ends the key's sentence."""
    value = read_formula(text, {"t": ComplexTerm(TIME)})
    if value.im != 0:
        raise ValueError("must be real; use re, im or abs of a complex number")
    return program_of([TIME], [value.re])


def schedule_text(value: Any) -> str:
    """The reader of descent.schedule. It gives the formula in small letters and with single spaces."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError(f'must be a formula in t, such as "min(t/100, 1)", not {shown(value)}')
    text = value if isinstance(value, str) else shown(value)
    schedule_program(text)
    return " ".join(text.lower().split())


@dataclass(frozen=True)
class StepSizes:
    """The step sizes of a descent, and what is known of them without trying each.

    What the kernels are told does not depend on the run's length, so an extended run goes as an unbroken one.
    """

    step_size: float
    decay: float | None
    decay_power: float
    schedule: str | None

    @property
    def never_grows_from(self) -> float:
        """From this t on, it is known that no update is larger than the one before it."""
        return _first_tail(self.schedule, _never_rises) if self.schedule else 1.0

    @property
    def constant_from(self) -> float:
        """From this t on, all updates are known to have one size."""
        if self.decay is not None:
            return math.inf
        return _first_tail(self.schedule, _is_flat) if self.schedule else 1.0

    def is_constant(self, first: float, last: float) -> bool:
        """Whether these updates are known to have one size. A decay may begin later."""
        if self.decay is not None and self.decay < self.step_size * last**self.decay_power:
            return False
        return not self.schedule or bool(_is_flat(bounds_of(schedule_program(self.schedule), first, last)))

    def scheduled(self, t: Floats) -> Floats:
        """The schedule's factor for each of these updates."""
        return bounds_of(schedule_program(self.schedule or "1"), t, t).most.clip(min=0)

    def check(self, steps: int) -> None:
        """Refuse a schedule that is negative, too large or undefined at one of so many updates."""
        if self.schedule and (flaw := _flaw(self.schedule, steps)):
            raise BadInput(f"descent.schedule {flaw}")


def _is_allowed(bounds: Bounds) -> Flags:
    return (bounds.least >= -_ROUNDING) & (bounds.most <= LARGEST_SCALE)


def _never_rises(bounds: Bounds) -> Flags:
    return ~bounds.may_rise & _is_allowed(bounds)


def _is_flat(bounds: Bounds) -> Flags:
    return ~(bounds.may_rise | bounds.may_fall)


@lru_cache(1024)
def _first_tail(text: str, holds: Callable[[Bounds], Flags]) -> float:
    """The first t from which the schedule's bounds satisfy `holds`, to the longest run's end; or infinity."""
    low, high = 1.0, float(MOST_STEPS)
    while True:
        firsts = np.unique(np.linspace(low, high, 1001).round())
        held = holds(bounds_of(schedule_program(text), firsts, MOST_STEPS + 1))
        if not held.any():
            return math.inf
        if (place := held.argmax()) == 0:
            return float(firsts[0])
        low, high = firsts[place - 1] + 1, firsts[place]


def _divided(ranges: Floats) -> Floats:
    """Each row (first, last) of whole numbers as up to _PARTS rows, in order."""
    first, count = ranges[:, :1], np.diff(ranges) + 1
    cuts = first + np.floor(count * np.arange(_PARTS + 1) / _PARTS)
    parts = np.stack([cuts[:, :-1].ravel(), cuts[:, 1:].ravel() - 1], axis=1)
    return parts[parts[:, 0] <= parts[:, 1]]


@lru_cache(1024)
def _flaw(text: str, steps: int) -> str | None:
    """The end of a message on the first of so many updates whose factor is not allowed; None if all are."""
    program, doubtful = schedule_program(text), np.array([[1.0, steps]])
    for _ in range(_ROUNDS):
        ranges = _divided(doubtful[:_AT_ONCE])
        doubtful = np.concatenate([ranges[~_is_allowed(bounds_of(program, *ranges.T))], doubtful[_AT_ONCE:]])
        if len(doubtful) == 0:
            return None
        if doubtful[0, 0] == doubtful[0, 1]:
            break
    first, last = doubtful[0]
    least, most = map(float, bounds_of(program, first, last)[:2])
    if math.isnan(least):
        fault, remedy = "has no value", "keep each divisor, and what is under a root or log, above 0 with max"
    elif least < -_ROUNDING:
        fault, remedy = "is negative", "write max(..., 0) around it"
    else:
        fault, remedy = f"is above {LARGEST_SCALE:g}", "write min(..., 1) around it, or another limit"
    if first < last:
        return f"is too intricate to rule out that it {fault} somewhere after t = {first:.0f}; {remedy}"
    value = "" if math.isnan(most) else f", where it is {most:.3g}"
    return f"{fault} at t = {first:.0f}{value}; {remedy}"
