"""Each statement that `fastneuron rate` prints, held against the raw curves.

Each check yields the statements that are false.
"""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.audit.raw import Curve, Plain, Raw

Row = dict[str, Any]
FALLING = ("power", "exponential")


def curve_of(raw: Raw, start: int) -> Curve:
    """The means between rows, where they were recorded and the loss oscillates."""
    curve, means = raw.curve(start), raw.curve(start, averaged=True)
    if len(curve.steps) < 2 or means.is_rounding:
        return curve
    return means if np.mean(np.diff(curve.late.log) > 1e-9) > 0.1 else curve


def _formula(stage: Row, steps: Any) -> Any:
    """ln of the stage's law, without its floor."""
    x = np.log(np.maximum(steps + stage["shift"], 1e-9)) if stage["law"] == "power" else steps
    return stage["log_prefactor"] + stage["exponent"] * x


def of_falling_stage(stage: Row, curve: Curve) -> Iterator[str]:
    own, floor = curve.rows(stage["first"], stage["last"]), stage["floor"] or 0
    own = own._replace(steps=own.steps[own.loss > own.rounding], loss=own.loss[own.loss > own.rounding])
    if not stage["low"] <= stage["exponent"] <= stage["high"] < 0:
        yield "the interval includes growth"
    if len(own.steps) < 5:
        yield "a law rests on under five rows"
        return
    x = np.log(own.steps + stage["shift"]) if stage["law"] == "power" else own.steps
    weights = np.sqrt(np.gradient(x))  # so that dense rows do not outweigh sparse ones
    # A floor may have been fitted with the law, or may only follow it.
    logs = [own.log, *([np.log(np.maximum(own.loss - floor, floor / 10))] if floor else [])]
    slopes = [np.polyfit(x - x[0], log, 1, w=weights)[0] for log in logs]
    error = 2 * own.noise / np.std(x) / math.sqrt(len(x))
    if not any(stage["low"] - error <= slope <= stage["high"] + error for slope in slopes):
        yield f"the slope is {slopes[0]:.3g}, outside the interval"
    fall = -stage["exponent"] * np.ptp(x)
    if (
        min(abs(np.average(log - _formula(stage, own.steps), weights=weights**2)) for log in logs)
        > 0.05 * fall + own.noise
    ):
        yield "the formula misses the curve"
    other = "power" if stage["law"] == "exponential" else "exponential"
    shifted = own._replace(steps=own.steps + (stage["shift"] or 0))
    if not floor and own.line(other)[1] < min(0.02, shifted.line(stage["law"])[1] / 3):
        yield f"the range of a {stage['law']} is plainly {other}"
    after = curve.rows(stage["end"] or math.inf, math.inf)
    if len(after.steps):
        gap = after.log - _formula(stage, after.steps)
        if ("faster" in stage["remark"] and gap.min() > 0) or ("slowly" in stage["remark"] and gap.max() < 0):
            yield f"it is untrue that {stage['remark']}"
    if "not reached" in stage["remark"]:
        if not floor < curve.late.loss.mean() < 30 * floor:
            yield "the curve is not nearing that floor"
    elif floor:
        yield from _of_last_level(stage, curve)


def _drop(curve: Curve) -> float:
    """How far ln(loss) falls from the first half of the rows to the second, unless a jitter spans that."""
    if len(curve.steps) < 2:
        return 0
    early, late = np.array_split(curve.log, 2)
    drop = float(np.median(early) - np.median(late))
    return 0 if (late.max() > np.median(early) if drop > 0 else late.min() < np.median(early)) else drop


def _of_last_level(stage: Row, curve: Curve) -> Iterator[str]:
    late = curve.late
    slack = 1.15 * math.exp(late.noise / 2)
    if curve.is_rounding:
        yield "rounding is called a floor"
    elif not stage["floor_low"] / slack <= late.loss.mean() <= stage["floor_high"] * slack:
        yield f"the loss ends at {late.loss.mean():.3g}, not at the floor"
    elif _drop(late) > 0.1 + 3 * late.noise:
        yield "the loss is still falling at its floor"


def of_plateau(stage: Row, curve: Curve) -> Iterator[str]:
    if stage["is_law"]:
        yield from _of_last_level(stage, curve)
    own = curve.rows(stage["first"], stage["last"])
    if abs(_drop(own)) > 0.1 * math.log(stage["last"] / max(stage["first"], 1)) + 0.1 + 3 * own.noise:
        yield "a plateau is not level"


def of_law(stage: Row, plain: Plain | None, curve: Curve, raw: Raw) -> Iterator[str]:
    """Whether a start's law is its last one."""
    # On fixed samples a late stage may be the samples' own, which shows in a training loss unlike the loss.
    is_resolved = True
    if raw.spec["data"]["mode"] == "fixed" and raw.name != "train":
        train = raw.curve(stage["repeat"], "train")
        is_resolved = abs(train.late.log.mean() - curve.late.log.mean()) < 0.3 and not curve.is_rounding
    if stage["law"] not in FALLING or not (is_resolved or stage["law"] == "exponential"):
        return
    if plain and plain.law in FALLING and plain.first >= stage["last"] and not is_found(plain, stage):
        yield f"a plain {plain.law} follows the law"
    rest = curve.rows(stage["last"], math.inf)
    if stage["floor"] and np.allclose(
        np.logaddexp(_formula(stage, rest.steps), math.log(stage["floor"])), rest.log, 0, 0.1
    ):
        return
    reached = curve.rows(0, stage["end"] or math.inf)
    covered = curve.rows(stage["first"], math.inf).log[0] - reached.log.min()
    if reached.log.min() - np.median(curve.late.log) > covered + 3 * curve.late.noise:
        yield "the law is an early transient"


def is_found(plain: Plain, stage: Row) -> bool:
    if plain.law == "plateau":
        return stage["floor"] is not None
    # A straight line takes no account of a shift, which steepens the exponent.
    middle = math.sqrt(plain.first * plain.last)
    exponent = plain.exponent * (1 + (stage["shift"] or 0) / middle)
    return stage["law"] == plain.law and 1.1 * stage["low"] <= exponent <= 0.9 * stage["high"]


def of_start(start: Row, curve: Curve, raw: Raw) -> Iterator[str]:
    """Its fate, and why it has no law."""
    fate, losses = start["fate"], raw.loss[start["repeat"]]
    growth = losses[-1] / max(raw.silent, losses[0])
    has_blown_up = not growth < 1e3
    if (fate == "diverged" and not has_blown_up) or (fate != "diverged" and not growth < 1e7):
        yield f"the start is not {fate}"
    if has_blown_up:
        return
    late = curve.late

    def share_of(loss: Any) -> Any:
        return (loss - raw.noise_loss) / max(raw.silent - raw.noise_loss, 1e-300)

    share, best = share_of(min(late.loss.mean(), late.loss[-1])), share_of(np.nanmin(raw.loss[:, -1]))
    fall = late.log[0] - late.log[-1]
    spec, kinds = raw.spec, (raw.spec["student"]["kind"], raw.spec.get("teacher", {}).get("kind"))
    # One ReLU that learns another has a single minimum, which it reaches unless its steps shrink too fast.
    has_one_minimum = kinds == ("real", "real") and "bias" not in raw.arrays
    is_at_optimum = has_one_minimum and share < 0.3 and spec["descent"].get("decay_power", 1) <= 1
    # A start is stuck if it is level, about a unit of the teacher short, and far above another start.
    lacks_a_unit = share > 0.1 / spec.get("teacher", {}).get("width", 1) ** 2
    is_stuck = np.ptp(late.log) < 0.05 and lacks_a_unit and best < share / 100 and not raw.noise_loss
    # The loss of small batches may be low by chance. There only the outputs show whether a start is silent.
    is_heard = share_of(late.loss.max()) < 0.8 and not raw.is_of_batches
    untrue = {
        "converged": share > 0.97 or is_stuck,
        "dead": is_heard,
        "collapsed": is_heard,
        "stalled": is_at_optimum or (share < 1e-7 and not raw.noise_loss) or fall > 0.3 + 6 * late.noise,
        "undecided": curve.is_rounding or (curve.is_frozen and abs(losses[-1] / losses[0] - 1) > 1e-6),
    }
    if untrue.get(fate):
        yield f"the start is not {fate}: its loss is {share:.2g} of a silent student's"
    if "run longer" in start["remark"] and (curve.is_rounding or curve.is_frozen):
        yield "running longer cannot help"
    if "is rounding" in start["remark"] and np.nanmin(losses) > curve.rounding:
        yield "the loss is not rounding"
    if "more samples" in start["remark"] and raw.spec["data"]["mode"] != "fixed" and raw.name != "test":
        yield "there is no data set to enlarge"


def of_summary(rate: Row, starts: list[Row], raw: Raw) -> Iterator[str]:
    """Whether the summary follows from its starts, which are checked by themselves."""
    if +Counter(rate["fates"]) != Counter(start["fate"] for start in starts):
        yield "the fates do not add up"
    if rate["reason"].endswith("yet; run longer") and all(
        raw.curve(one["repeat"]).is_rounding for one in starts
    ):
        yield "running longer cannot help"
    for group in rate["groups"].values() or [rate] * (rate["law"] != "undetermined"):
        own = [start for start in starts if start["law"] == group["law"]]
        # A start at the floor of the others may count with them, whatever its own law.
        at_floor = sum(start["floor"] is not None for start in starts)
        fewest, most = (1, at_floor) if group["law"] == "plateau" else (len(own), len(own))
        if not fewest <= group["fitted"] <= most or sum(rate["laws"].values()) < len(own):
            yield "the starts fitted are miscounted"
        if group["law"] in FALLING:
            exponents = [start["exponent"] for start in own]
            if not np.allclose(group["spread"], (min(exponents), max(exponents))):
                yield "the range of the exponents is not that of the starts"
            if not group["interval"][0] <= group["exponent"] <= group["interval"][1] < 0:
                yield "the interval includes growth"
            if not min(exponents) * (1 + 1e-9) <= group["exponent"] <= max(exponents) * (1 - 1e-9):
                yield "the exponent is outside those of the starts"
        if (
            group["law"] == "plateau"
            and not group["spread"][0] / 1.001 <= group["floor"] <= group["spread"][1] * 1.001
        ):
            yield "the plateau is outside those of its starts"
        elif group["floor"] is not None and group["fitted"] >= len(own):
            middle = np.exp(np.mean([np.log(start["floor"]) for start in own if start["floor"]]))
            if not group["floor_interval"][0] / 2 <= middle <= group["floor_interval"][1] * 2:
                yield "the floor is not that of the starts"
