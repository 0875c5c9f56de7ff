"""Specs drawn at random from the keys of docs/spec.md, at sizes that run in a fraction of a second.

A new key joins the function of its table, and a test fails while a key is never drawn. A new optimizer and
its own keys are drawn without any change here.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np

import fastneuron
from bench.audit.activations import ACTIVATIONS, FORMULAS, RAMPS, SECTORS, SMOOTH
from fastneuron.kernels.descent.optimizers import OPTIMIZERS
from fastneuron.spec.start_keys import START_KEYS
from fastneuron.spec.tables import OWN_KEYS

Keys = dict[str, Any]

_MOST_PRODUCTS = 3e8  # multiplications in one run, counted as if there were no screening
_FEWEST_STEPS = 200
_STEEPEST = 4  # The exact loss refuses a tanh teacher with a norm much larger than this.
# Each activation costs seconds of compiling. So the specs come in blocks of this many, and every other block,
# the first among them, keeps to ReLU and zReLU with real labels.
BLOCK = 40


class _Dice:
    def __init__(self, *numbers: int) -> None:
        self.random = np.random.default_rng([2027, *numbers])

    def chance(self, share: float) -> bool:
        return bool(self.random.random() < share)

    def one_of(self, *values: Any) -> Any:
        return values[self.random.integers(len(values))]

    def between(self, low: float, high: float) -> float:
        """A number of three digits, drawn evenly on a logarithmic scale."""
        return float(f"{math.exp(self.random.uniform(math.log(low), math.log(high))):.3g}")

    def count(self, low: float, high: float) -> int:
        """A whole number, drawn as by `between`."""
        return round(self.between(low, high))

    def vector(self, size: int, scale: float = 1) -> list[float]:
        return (scale * self.random.normal(size=size)).round(3).tolist()

    def some(self, **chances_and_values: tuple[float, Any]) -> Keys:
        """Some of these keys, each given as the chance that it is taken and its value."""
        return {key: value for key, (share, value) in chances_and_values.items() if self.chance(share)}


def random_spec(number: int, folder: Path) -> Keys:
    """The spec with this number, as dotted keys. A file that it needs is written into `folder`."""
    dice = _Dice(number)
    taught, learning, labels = _activations(dice) if number // BLOCK % 2 else (None, None, "real")
    both = {taught or "relu", learning or "relu"}
    data = _data(dice, labels, labels == "real" and any(both <= group for group in (SECTORS, RAMPS, SMOOTH)))
    has_bias = (data["mode"] != "population" or both <= SMOOTH) and dice.chance(0.15)
    teacher = _teacher(dice, data, taught, has_bias and dice.chance(0.8))
    student = _student(dice, data, learning, has_bias and dice.chance(0.85))
    if data["mode"] == "population" and taught:
        _keep_exact(teacher, student, data)
    descent = _descent(dice, data["mode"], _has_phase(student))
    repeats = dice.one_of(1, 2, 4, 4, 8, 8)
    descent["steps"] = _affordable(descent["steps"], repeats, data, student, teacher)
    record = dice.some(per_decade=(0.2, dice.one_of(10, 20, 200)))
    if dice.chance(0.1):
        record = {"every": max(descent["steps"] // dice.one_of(50, 200, 1000), 1)}
    if data["mode"] == "fixed" and dice.chance(0.1):
        data, teacher = _from_file(dice, data, folder / f"samples-{number}.npz"), {}
    for units in (teacher, student):
        if "width" in units and "bias" in units and dice.chance(0.4):
            units |= {"bias": True, "biases": _biases(dice, units)}
    descent |= _step_keys(dice, descent)
    tables = {"teacher": teacher, "student": student, "data": data, "descent": descent, "record": record}
    keys = {f"{name}.{key}": value for name, table in tables.items() for key, value in table.items()}
    keys = {"seed": number, "repeats": repeats} | keys
    keys |= _reduced(_Dice(number, 1), keys)
    return _going_on(keys, folder / f"origin-{number}.h5") if not taught and dice.chance(0.04) else keys


def _reduced(dice: _Dice, keys: Keys) -> Keys:
    """The keys that turn on data.reduced, often in more dimensions, for half of the specs that allow it.

    It gets dice of its own, which leave the other draws alone.
    """
    is_invariant = OPTIMIZERS[keys["descent.optimizer"]].is_linear and len(keys.get("data.scales", [1])) == 1
    is_allowed = keys.get("data.mode") == "fresh" and not keys.keys() & {"data.inputs", "data.precision"}
    if not (is_invariant and is_allowed and dice.chance(0.5)):
        return {}
    has_weights = keys.keys() & {"teacher.weights", "student.weights"}
    return {
        "data.reduced": True,
        "data.dim": keys["data.dim"] * (1 if has_weights else dice.one_of(1, 4, 16)),
    }


def _going_on(keys: Keys, origin: Path) -> Keys:
    """The same spec, from where a short run of it at the default step ends."""
    short = {"descent.steps": 30, "descent.step_size": None}
    fastneuron.run(keys | short, origin, overwrite=True, progress=False)
    kept = {key: value for key, value in keys.items() if key not in START_KEYS}
    return kept | {"student.start_from": str(origin), "student.bias": "student.bias" in keys}


def _activations(dice: _Dice) -> tuple[str, str, str]:
    """The teacher's activation, the student's, which is mostly the same, and the kind of labels."""
    taught = dice.one_of(*ACTIVATIONS)
    learning = taught if dice.chance(0.75) else dice.one_of(*ACTIVATIONS)
    is_complex = "complex" in ACTIVATIONS[taught].kinds
    return taught, learning, "complex" if dice.chance(0.6 if is_complex else 0.1) else "real"


def _keep_exact(teacher: Keys, student: Keys, data: Keys) -> None:
    """Change the tables in place for the exact loss: linear units are real, and no teacher is steep."""
    for units in (teacher, student):
        if units["activation"] == "linear":
            units["units" if "width" in units else "kind"] = "real"
    if teacher["activation"] in SMOOTH and ("norm" in teacher or "weights" in teacher):
        data.pop("scales", None)
        teacher |= {"norm": min(teacher["norm"], _STEEPEST)} if "norm" in teacher else {}


def _data(dice: _Dice, labels: str, has_exact_loss: bool) -> Keys:
    mode = dice.one_of(*["population"] * 2 * has_exact_loss, "fixed", "fixed", "fresh")
    dim = dice.one_of(1, 1, 2, 3, 4, 8, 16)
    scales = [dice.between(0.3, 3) for _ in range(dice.one_of(1, dim))]
    data = {"mode": mode, "dim": dim} | dice.some(scales=(0.12, scales), memory=(0.05, "2GB"))
    if labels == "complex":
        data["labels"] = labels
    if mode == "population":
        return data
    data["samples"] = dice.count(1, 2000) if mode == "fresh" else dice.count(30, 1e5)
    data |= dice.some(
        noise=(0.3, dice.between(0.003, 1)),
        inputs=(0.12, "uniform"),
        precision=(0.12, "float32"),
        test_samples=(0.15, dice.count(300, 1e4)),
        batch=(0.3 * (mode == "fixed"), dice.count(1, 2000)),
    )
    return data


def _units(dice: _Dice, kind: str, widths: tuple[int, ...], activation: str | None) -> Keys:
    units: Keys = {"kind": kind}
    if kind == "network":
        units |= {"units": dice.one_of("real", "real", "complex"), "width": dice.one_of(*widths)}
    if activation:
        known = ACTIVATIONS[activation]
        units |= {
            "activation": activation,
            "units" if kind == "network" else "kind": dice.one_of(*known.kinds),
        }
        if known.parameters and (activation in FORMULAS or dice.chance(0.4)):
            units["parameter"] = round(dice.random.uniform(*known.parameters), 2)
    return units


def _has_phase(units: Keys) -> bool:
    return "complex" in units.values() and units.get("activation", "zrelu") == "zrelu"


def _output_weights(dice: _Dice, width: int, data: Keys) -> list[Any]:
    real = dice.vector(width)
    if "labels" not in data:
        return real
    return [f"{re}{im:+}j" for re, im in zip(real, dice.vector(width), strict=True)]


def _biases(dice: _Dice, units: Keys) -> list[Any]:
    real, imaginary = (dice.vector(units["width"], 0.5) for _ in range(2))
    if units["units"] == "real":
        return real
    return [f"{re}{im:+}j" for re, im in zip(real, imaginary, strict=True)]


def _teacher(dice: _Dice, data: Keys, activation: str | None, has_bias: bool) -> Keys:
    teacher = _units(dice, dice.one_of("real", "real", "complex", "network"), (1, 2, 2, 3, 4), activation)
    width, dim = teacher.get("width", 1), data["dim"]
    if dice.chance(0.1):
        teacher["weights"] = dice.vector(2 * dim * width, (2 * dim) ** -0.5)
    elif dice.chance(0.25):
        teacher["norm"] = dice.between(0.2, 5)
    return teacher | dice.some(
        phase=(0.5 * _has_phase(teacher), round(dice.random.uniform(0.2, 1.55), 2)),
        output_weights=(0.3 * ("width" in teacher), _output_weights(dice, width, data)),
        bias=(has_bias, dice.one_of(True, True, round(dice.random.normal(0, 0.7), 2))),
    )


def _student(dice: _Dice, data: Keys, activation: str | None, has_bias: bool) -> Keys:
    kind = dice.one_of("real", "complex", "network", "network")
    student = _units(dice, kind, (1, 2, 3, 4, 6, 8, 16), activation)
    width, dim = student.get("width", 1), data["dim"]
    if dice.chance(0.05):
        student["weights"] = dice.vector(2 * dim * width, (2 * dim * width) ** -0.5)
    elif dice.chance(0.2):
        student["init_scale"] = dice.between(1e-4, 1)
    if "width" in student and dice.chance(0.4):
        student |= {"output_weights": dice.one_of(1, 1, 0.5), "learn_outputs": dice.chance(0.2)}
        if "labels" in data and dice.chance(0.3):
            student["output_weights"] = _output_weights(dice, width, data)
    if activation and ACTIVATIONS[activation].parameters and dice.chance(0.6):
        student["learn_parameter"] = True
    phase = round(dice.random.uniform(0.2, 1.5), 2)
    return student | dice.some(
        phase=(0.1 * _has_phase(student), phase), bias=(has_bias, dice.one_of(True, True, 0.2))
    )


def middle_value(own_key: str) -> Any:
    """A value for any key of an optimizer: the middle of its range, or of that range's first unit."""
    declared = OWN_KEYS[own_key]
    middle = (declared.least + min(declared.below, declared.least + 1)) / 2
    return np.full(np.shape(declared.default), middle).tolist()


def _descent(dice: _Dice, mode: str, has_phase: bool) -> Keys:
    optimizer = dice.one_of(*["gd"] * 5, *OPTIMIZERS)
    own_keys = OPTIMIZERS[optimizer].own_keys()
    descent = {"optimizer": optimizer, "steps": dice.count(300, 3e5)} | dice.some(
        step_size=(0.3, dice.between(0.003, 1 if OPTIMIZERS[optimizer].follows_slope else 0.1)),
        decay=(0.3, dice.between(1, 300)),
        momentum=(0.4 * ("momentum" in own_keys), dice.one_of(0.5, 0.8, 0.99)),
        betas=(0.3 * ("betas" in own_keys), [dice.one_of(0, 0.5, 0.9), dice.one_of(0.9, 0.99, 0.9999)]),
        weight_decay=(0.12, dice.between(1e-5, 0.3)),
        phase_speed=(0.15 * has_phase, dice.one_of(0, 0.1, 0.3, 3, 10)),
        edge_window=(0.15 * (has_phase and mode != "population"), dice.one_of(0, 0.003, 0.03, 0.3)),
        phase_map=(0.1 * has_phase, "power"),
        screening=(0.05, False),
    )
    others = (key for key in own_keys if key not in ("momentum", "betas", "epsilon"))
    descent |= dice.some(**{key: (0.4, middle_value(key)) for key in others})
    return descent | dice.some(decay_power=(0.3 * ("decay" in descent), dice.one_of(0.5, 0.75, 1.5)))


def _step_keys(dice: _Dice, descent: Keys) -> Keys:
    """Perhaps an epsilon, and perhaps a schedule, which needs the final number of steps."""
    has_epsilon = "epsilon" in OPTIMIZERS[descent["optimizer"]].own_keys()
    steps = descent["steps"]
    warm_up = f"min(t/{dice.count(2, steps / 5)}, 1)"
    cosine = f"(1 + cos(pi*min(t/{dice.one_of(steps, steps, steps // 3)}, 1)))/2"
    drops = f"{dice.one_of(0.5, 0.1)}**floor((t - 1)/{steps // dice.one_of(2, 3, 10)})"
    schedule = dice.one_of(warm_up, warm_up, cosine, f"{warm_up} * {cosine}", drops)
    return dice.some(epsilon=(0.3 * has_epsilon, dice.between(1e-12, 1e-2)), schedule=(0.12, schedule))


def _affordable(steps: int, repeats: int, data: Keys, student: Keys, teacher: Keys) -> int:
    """The steps, cut down to about _MOST_PRODUCTS multiplications but to no fewer than _FEWEST_STEPS."""
    width = student.get("width", 1)
    if data["mode"] == "population":
        products = 10 * width * (width + teacher.get("width", 1)) * repeats
        products *= 20 if student.get("activation") in SMOOTH else 1  # A series has many terms.
    else:
        samples = min(data["samples"], data.get("batch", data["samples"]))
        is_screened = data["mode"] == "fixed" and "batch" not in data and student["kind"] != "network"
        is_screened &= "activation" not in student
        products = max(min(samples, 2000) if is_screened else samples, 50) * width * data["dim"] * repeats / 2
    return max(min(steps, int(_MOST_PRODUCTS / products)), _FEWEST_STEPS)


def _from_file(dice: _Dice, data: Keys, path: Path) -> Keys:
    """Write a file of samples to stand for this table [data], and return the table that names it.

    Its labels are a ReLU's, with or without noise; or ones that no ReLU gives; or pure noise.
    """
    count, held_out = data["samples"], data.get("test_samples", 0)
    x = dice.random.normal(size=(count + held_out, 2 * data["dim"]))
    along, noise = x[:, 0], dice.random.normal(size=len(x))
    y = dice.one_of(np.maximum(along, 0), np.maximum(along, 0) + 0.1 * noise, np.abs(along), noise)
    if "labels" in data:  # The imaginary part is that of CReLU's output, or noise.
        y = y + 1j * dice.one_of(np.maximum(x[:, data["dim"]], 0), 0.1 * dice.random.normal(size=len(x)))
    test = {"x_test": x[count:], "y_test": y[count:]} if held_out else {}
    np.savez(path, x=x[:count], y=y[:count], **test)
    return {"file": str(path)} | {key: data[key] for key in ("batch", "precision") if key in data}
