"""Each note of a summary, checked by following its advice or by looking at the raw curves."""

import math
import re
from collections.abc import Callable

import numpy as np

from bench.audit.raw import Raw
from bench.audit.specs import Keys

Rerun = Callable[[Keys], Raw]


def _diverged(raw: Raw) -> int:
    return int(np.sum(~(raw.loss[:, -1] < 1e6 * np.maximum(raw.silent, raw.loss[:, 0]))))


def _thrown(raw: Raw) -> int:
    at_end = (raw.arrays["phase"] == math.pi / 2).reshape(*raw.loss.shape, -1).any(axis=2)
    return int(np.sum(at_end.any(axis=1) & ~at_end[:, 0]))


def _levels(raw: Raw) -> list[float]:
    curves = (raw.curve(start, averaged=True) for start in range(len(raw.loss)))
    return [curve.late.loss.mean() if len(curve.steps) else math.inf for curve in curves]


def _lowered(before: Raw, after: Raw) -> int:
    return int(np.sum(np.less(_levels(after), 0.95 * np.array(_levels(before)))))


def is_true(note: str, raw: Raw, rerun: Rerun) -> bool:
    """A note that is not known here counts as false, so a new one needs its check."""
    descent, count = raw.spec["descent"], int((re.findall(r"(\d+) start", note) or [0])[0])
    if "smaller descent.step_size" in note:
        remedies = [{"descent.step_size": descent["step_size"] / factor} for factor in (10, 1000)]
        remedies += [{"data.mode": "fresh", "data.samples": 200}] * ('data.mode = "fresh"' in note)
        return count == _diverged(raw) and any(_diverged(rerun(keys)) < count for keys in remedies)
    if "smaller descent.phase_speed" in note:
        smaller = ({"descent.phase_speed": descent["phase_speed"] / factor} for factor in (10, 1000))
        return count <= _thrown(raw) and any(_thrown(rerun(keys)) < _thrown(raw) for keys in smaller)
    if "a phase reached π/2" in note:
        return count <= _thrown(raw)
    if "converged without" in note:
        return count <= len(raw.loss) - _thrown(raw)
    if advised := re.search(r"descent.decay = (\S+) lowers", note):
        return (
            2 * _lowered(raw, rerun({"descent.decay": float(advised[1]), "descent.decay_power": 1})) >= count
        )
    if "descent.schedule ends at under 1%" in note:  # The audit's own schedules are also Python.
        factors = [
            eval(descent["schedule"], vars(math) | {"t": t}) for t in range(1, descent["steps"] + 1, 7)
        ]
        return eval(descent["schedule"], vars(math) | {"t": descent["steps"]}) <= 0.01 * max(factors)
    if "more samples" in note:
        more = {"data.samples": 30 * raw.spec["data"]["samples"], "data.batch": "none"}
        return "file" in raw.spec["data"] or 2 * _lowered(raw, rerun(more)) >= count
    if "has spikes" in note:
        curves = map(raw.curve, range(len(raw.loss)))
        return count <= sum(
            own.late.loss.min() <= own.rounding < own.late.loss.max() / 100
            for own in curves
            if len(own.steps)
        )
    if "merged with another" in note:
        last = np.sort(raw.loss[:, -1])
        return raw.spec["data"]["mode"] == "fresh" and np.sum(last[1:] < 1.02 * last[:-1]) >= count
    if "the interval cannot cover" in note:
        return raw.spec["data"].get("batch", math.inf) < raw.spec["data"]["samples"] or raw.name == "train"
    return False
