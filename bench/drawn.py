"""Random specs for timing: the audit's keys, at sizes up to what takes a peer some tens of ms a step.

Keys that only say where a descent begins or what it records cost a step nothing, and are dropped.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from bench.audit.activations import FORMULAS
from bench.audit.specs import BLOCK, random_spec
from fastneuron.exceptions import BadInput
from fastneuron.spec import Spec, load_spec

Keys = dict[str, Any]

_FIRST_BLOCK = 100_000  # The audit has not used these.
_MOST_SECONDS, _MOST_NUMBERS = 0.03, 2**24
_MOST_ALONG_LINES = 64  # units of all starts; for more, the two recorded losses would outlast the timing
_DROPPED = (
    *("teacher.weights", "student.weights", "student.start_from", "data.memory"),
    *("descent.step_size", "record.per_decade", "record.every"),
)
_SMOOTH_PIECES = (
    "tanh({}*a)",
    "erf({}*a)",
    "sin({}*a)",
    "cos({}*a)",
    "exp(-{}*a**2)",
    "log(1 + exp({}*a))",
    "a",
)
_REAL_PIECES = (
    *_SMOOTH_PIECES,
    "abs(a - {})",
    "max(a, -{})",
    "min(a, {})",
    "a/sqrt({} + a**2)",
    "1/({} + a**2)",
)
_COMPLEX_PIECES = ("z", "conj(z)", "z/({} + abs(z))", "tanh({}*abs(z))", "max(re(z), -{})", "sin({}*im(z))")


def drawn_keys(seed: int, folder: Path, is_tiny: bool = False) -> Keys:
    """The spec with this seed, as dotted keys. A file that it needs is written into `folder`."""
    random = np.random.default_rng([1, seed])
    # Every other block of the audit's keeps to ReLU and zReLU.
    keys = random_spec((_FIRST_BLOCK + 2 * seed + int(random.integers(2))) * BLOCK, folder)
    keys = {key: value for key, value in keys.items() if key not in _DROPPED} | {"descent.screening": False}
    if keys.get("data.mode", "fixed") == "fixed" and random.random() < 0.3:
        keys["data.batch"] = 1
    if "descent.schedule" in keys:  # At 0 the starts would rest.
        keys["descent.schedule"] = f"0.1 + 0.9*({keys['descent.schedule']})"
    if "data.file" not in keys and keys["data.mode"] != "population":
        keys["data.test_samples"] = 0
    return _with_formula(random, _resized(random, keys, _MOST_SECONDS / 1000**is_tiny))


def _size(random: np.random.Generator, most: float) -> int:
    """Evenly on a logarithmic scale, among 1, 2, 3, 4, 6, 8, 12 and so on, which the peers can cut evenly."""
    sizes = np.sort([factor * 2**power for factor in (1, 3) for power in range(30)])
    return int(random.choice(sizes[sizes <= most]))


def _resized(random: np.random.Generator, keys: Keys, seconds: float) -> Keys:
    file = Path(keys["data.file"]) if "data.file" in keys else None
    first = load_spec({}, keys)
    is_along_lines = first.has_population_loss and not first.has_closed_form
    while True:
        sizes = {"repeats": _size(random, 4096 if first.data.mode == "population" else 256)}
        sizes["data.dim"] = _size(random, 1e5 if keys.get("data.reduced") else 1024)
        sizes |= {
            key: _size(random, most)
            for key, most in (("student.width", 64), ("teacher.width", 8))
            if key in keys
        }
        if "data.batch" in keys:
            sizes["data.batch"] = _size(random, 4096)
            sizes["data.samples"] = 2 * sizes["data.batch"] * _size(random, 2**14)
        elif first.data.mode != "population":
            sizes["data.samples"] = _size(random, 2**13 if first.data.mode == "fresh" else 2**22)
        units = sizes["repeats"] * sizes.get("student.width", 1)
        if _fits(first, sizes, seconds) and not (is_along_lines and units > _MOST_ALONG_LINES):
            break
    if file:
        _write_samples(random, file, sizes.pop("data.samples"), sizes.pop("data.dim"))
    lengths = {"data": sizes.get("data.dim")} | {
        table: sizes.get(f"{table}.width") for table in ("student", "teacher")
    }
    lists = {
        key: value for key, value in keys.items() if key.endswith(("scales", "biases", "output_weights"))
    }
    return (
        keys
        | sizes
        | {
            key: np.resize(value, lengths[key.partition(".")[0]]).tolist()
            for key, value in lists.items()
            if np.size(value) > 1
        }
    )


def _fits(spec: Spec, sizes: dict[str, int], seconds: float) -> bool:
    """Whether a peer's step is short enough, by a rough count, and its arrays small enough."""
    starts, inputs, samples = sizes["repeats"], 2 * sizes["data.dim"], sizes.get("data.samples", 0)
    width, taught = sizes.get("student.width", 1), sizes.get("teacher.width", 1)
    lines, batch = starts * width * (1 + spec.student.is_complex), sizes.get("data.batch", samples)
    if spec.data.mode == "population":
        nanoseconds = lines * (width + taught) * (inputs + 300)
    else:
        owners = starts if "data.batch" in sizes or spec.data.reduced else 1
        nanoseconds = lines * batch * (inputs / 15 + 4) + owners * batch * inputs * (
            3 if spec.data.mode == "fresh" else 1
        )
    return 1e-9 * (nanoseconds + 10 * lines * inputs) < seconds and samples * inputs <= _MOST_NUMBERS


def _write_samples(random: np.random.Generator, path: Path, count: int, dim: int) -> None:
    with np.load(path) as file:
        labels = np.resize(file["y"], count)
    np.savez(path, x=random.normal(size=(count, 2 * dim)), y=labels)


def _with_formula(random: np.random.Generator, keys: Keys) -> Keys:
    """In half of the specs whose student has one of the audit's few formulas, a new one takes its place."""
    old = keys.get("student.activation")
    if old not in FORMULAS or random.random() < 0.5:
        return keys
    is_exact = keys.get("data.mode") == "population"
    pieces = (
        _COMPLEX_PIECES if "complex" in FORMULAS[old].kinds else _SMOOTH_PIECES if is_exact else _REAL_PIECES
    )
    one, two, three = (piece.format(round(random.uniform(0.3, 1.5), 1)) for piece in random.choice(pieces, 3))
    formula = f"{one} + {'p' if FORMULAS[old].parameters else 0.5}*({two})*({three})"
    changed = {
        key: formula if key.endswith(".activation") and value == old else value for key, value in keys.items()
    }
    with suppress(BadInput):  # The new formula may have no exact loss with this teacher.
        load_spec({}, changed)
        return changed
    return keys
