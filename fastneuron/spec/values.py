"""The forms in which values may be written, and the *readers* that check them and give each its one form.

A reader takes a value as a user wrote it. It raises a ValueError whose text completes a sentence that begins
with the key, and `what` is that sentence's description of a right value. A reader named `..._starts` gives a
tuple with an entry for each start, or with one for all.
"""

import math
import re
import reprlib
from collections.abc import Callable
from contextlib import suppress
from difflib import get_close_matches
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal

from pydantic import ByteSize, TypeAdapter

from fastneuron.formulas import FormulaError, read_number
from fastneuron.kernels.descent.optimizers import OwnKey

Vector = tuple[float, ...]
Outputs = tuple[complex, ...]  # Each is a float unless it has an imaginary part.
ReIm = tuple[float, float]  # a real and an imaginary part

SEED_DIGITS = 1000
DIGITS = 13  # Numbers that agree in so many digits differ only by the rounding of a user's arithmetic.
LARGEST_SCALE = 1e12  # of what makes the labels, so that their squares fit float32

_DECIMAL = r"\d{1,20}(?:\.\d{0,20})?|\.\d{1,20}"


def shown(value: Any) -> str:
    """A value as a message quotes it: short, and on one line."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int) and abs(value) >= 10**30:
        return "a number of over 30 digits"
    with suppress(ValueError):  # an integer inside it may be too long to print
        return " ".join(reprlib.repr(value).splitlines())
    return "this value"


def is_one_line(value: Any) -> bool:
    """Whether it is text that is not empty, and has no line break, control character or undecodable byte."""
    return isinstance(value, str) and bool(
        re.fullmatch(r"[^\0-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]+", value)
    )


def rounded(value: Any) -> Any:
    """A value as it is compared with another, so that 0.1 + 0.2 is 0.3. A run uses the value as given."""
    if isinstance(value, dict):
        return {key: rounded(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(rounded, value))
    if isinstance(value, complex):
        return complex(rounded(value.real), rounded(value.imag))
    return float(f"{value:.{DIGITS}g}") if isinstance(value, float) else value


def _expected(what: str, value: Any) -> ValueError:
    return ValueError(f"must be {what}, not {shown(value)}")


def looks_like_formula(text: str) -> bool:
    """Whether it has an operator, a bracket, π or a dotted name. Other text was hardly meant as a formula."""
    return bool(re.search(r"(?i)[-+*/^()−–—×·π]|pi\b|[a-z]\.[a-z]", text)) and not _is_float(text)


def _is_float(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _number(value: Any, what: str) -> Any:
    """The value of text such as "0.5" or "3*pi/8". Anything else stays as it is."""
    if not isinstance(value, str):
        return value
    if _is_float(value):
        return float(value)
    try:
        number = read_number(value)
    except FormulaError:
        has_decimal_comma = re.fullmatch(r"0,\d+|\d+,\d\d?", value)
        if looks_like_formula(value) or has_decimal_comma:  # The formula's own error explains these better.
            raise
        raise _expected(what, value) from None
    return number if number.imag else number.real


def _finite(value: Any, what: str) -> float:
    if isinstance(number := _number(value, what), int | float) and not isinstance(number, bool):
        with suppress(OverflowError):
            if math.isfinite(number):
                return float(number) + 0.0  # This makes -0.0 and 0.0 one spec.
    raise _expected(what, value)


def _integer(value: Any, what: str) -> int:
    """A whole number, which may be written as a float such as 1e6, or as a formula."""
    if isinstance(value, int | str) and not isinstance(value, bool):
        with suppress(ValueError):
            return int(value)
    number = _finite(value, what)
    is_formula = isinstance(value, str) and looks_like_formula(value)
    if is_formula and abs(number) >= 2**53:
        raise ValueError(
            f"is too large for a formula, which would lose digits of {shown(value)}; write it out"
        )
    if not number.is_integer() and not (number := rounded(number)).is_integer():
        advice = f", which is {number}; write round(...) around it" if is_formula else "; round it"
        raise ValueError(f"{_expected(what, value)}{advice}")
    return int(Fraction(repr(number)))  # 1e23 means 10²³, not the float nearest to it


def _within(least: float, number: float, most: float) -> float | None:
    """The number, or the limit that it passes only by rounding. None if it lies further out."""
    nearest = min(max(number, least), most)
    return nearest if nearest == number or rounded(nearest) == rounded(number) else None


def count(least: int, most: int) -> Callable[[Any], int]:
    """The reader of a whole number within these limits."""
    what = f"a whole number from {least} to {most:,}"

    def read(value: Any) -> int:
        if not least <= (number := _integer(value, what)) <= most:
            raise _expected(what, value)
        return number

    return read


def seed(value: Any) -> int:
    what = f"a whole number, 0 or more, of at most {SEED_DIGITS} digits"
    if not 0 <= (number := _integer(value, what)) < 10**SEED_DIGITS:
        raise _expected(what, value)
    return number


def positive(value: Any) -> float:
    what = "a finite number above 0"
    if (number := _finite(value, what)) <= 0:
        raise _expected(what, value)
    return number


def init_scale(value: Any) -> float:
    if (number := positive(value)) > 1e100:  # A start that large counts as diverged.
        raise _expected("at most 1e100", value)
    return number


def not_negative(value: Any) -> float:
    what = f"a number from 0 to {LARGEST_SCALE:g}"
    if (number := _within(0, _finite(value, what), LARGEST_SCALE)) is None:
        raise _expected(what, value)
    return number


def scale(value: Any) -> float:
    what = f"a number from {1 / LARGEST_SCALE:g} to {LARGEST_SCALE:g}"
    if (number := _within(1 / LARGEST_SCALE, _finite(value, what), LARGEST_SCALE)) is None:
        raise _expected(what, value)
    return number


def decay_power(value: Any) -> float:
    if (number := positive(value)) > 10:
        raise _expected("at most 10", value)
    return number


def own_key(key: OwnKey) -> Callable[[Any], float | Vector]:
    """The reader of a key that an optimizer declares."""
    limits = f"from {key.least:g} to below {key.below:g}"
    if key.below == math.inf:
        limits = f"of at least {key.least:g}"

    def read_one(value: Any) -> float:
        what = f"a number {limits}"
        if not key.least <= (number := _finite(value, what)) < key.below:
            raise _expected(what, value)
        return number

    def read(value: Any) -> float | Vector:
        if not isinstance(key.default, tuple):
            return read_one(value)
        if not isinstance(value, list) or len(value) != len(key.default):
            raise _expected(f"{len(key.default)} numbers {limits}, such as {list(key.default)}", value)
        return tuple(map(read_one, value))

    return read


def _one_or_more(value: Any) -> list[Any]:
    return value if isinstance(value, list) and value else [value]


def scales(value: Any) -> Vector:
    return tuple(map(scale, _one_or_more(value)))


def _bounded(value: Any, may_be_complex: bool) -> Any:
    """One unit's number, of at most LARGEST_SCALE in size. It is a float unless it has an imaginary part."""
    what = f"a number, or one for each unit, each at most {LARGEST_SCALE:g} in size"
    number = _number(value, what)
    is_complex = may_be_complex and isinstance(number, complex)
    re, im = (_finite(part, what) for part in ((number.real, number.imag) if is_complex else (number, 0)))
    if math.hypot(re, im) > LARGEST_SCALE:
        raise _expected(what, value)
    return complex(re, im) if im else re


def output_weights(value: Any) -> Outputs:
    """One for each unit, or one for all. TOML has no complex numbers, so there one is text: "0.9 + 0.3j"."""
    return tuple(_bounded(entry, may_be_complex=True) for entry in _one_or_more(value))


def output_starts(value: Any) -> tuple[Outputs, ...]:
    return tuple(map(output_weights, _starts(value)))


def parameter(value: Any) -> float:
    return _bounded(value, may_be_complex=False)


def parameters(value: Any) -> float | Vector:
    return tuple(map(parameter, value)) if isinstance(value, list) and value else parameter(value)


def parameter_starts(value: Any) -> tuple[float | Vector, ...]:
    return tuple(map(parameters, _one_or_more(value)))


def _truth(value: Any) -> bool | None:
    """True or False, also as a word with any capitals. None for anything else."""
    if isinstance(value, str):
        return {"true": True, "false": False}.get(value.lower())
    return value if isinstance(value, bool) else None


def switch(value: Any) -> bool:
    if (truth := _truth(value)) is None:
        raise _expected("true or false", value)
    return truth


def choice(*options: str) -> Callable[[Any], str]:
    """The reader of one of these words, in any capitals."""

    def read(value: Any) -> str:
        if isinstance(value, str) and value.lower() in options:
            return value.lower()
        error = _expected(" or ".join(f'"{option}"' for option in options), value)
        if isinstance(value, str) and (near := get_close_matches(value.lower(), options, 1)):
            raise ValueError(f'{error}; did you mean "{near[0]}"?')
        raise error

    return read


def angle(value: Any, what: str = 'an angle from 0 to "pi/2" in radians, such as 0.9 or "3*pi/8"') -> float:
    radians = _finite(value, what)
    if isinstance(value, str) and math.isclose(radians, math.pi / 2, rel_tol=1e-15):
        radians = math.pi / 2  # Every way of writing a half gives the float that stands for π/2.
    if (allowed := _within(0, radians, math.pi / 2)) is None:
        raise _expected(what, value)
    return allowed


def edge_window(value: Any) -> Literal["auto"] | float:
    if isinstance(value, str) and value.lower() == "auto":
        return "auto"
    return angle(value, '"auto" or an angle from 0 to "pi/2" in radians')


def angles(value: Any) -> float | Vector:
    return tuple(map(angle, value)) if isinstance(value, list) and value else angle(value)


def phase_starts(value: Any) -> tuple[float | Vector, ...]:
    return tuple(map(angles, _one_or_more(value)))


def holds_complex(value: Any) -> bool:
    return any(map(holds_complex, value)) if isinstance(value, list | tuple) else isinstance(value, complex)


def vector(value: Any, is_complex: bool = False) -> Vector:
    """A list of finite numbers. If `is_complex`, it gives their real parts and then their imaginary parts."""
    entries = [value] if isinstance(value, complex) else value
    if not isinstance(entries, list) or not entries:
        raise _expected("a list of numbers, such as [1, 0]", value)
    if is_complex:
        pairs = [(entry.real, entry.imag) if isinstance(entry, complex) else (entry, 0) for entry in entries]
        entries = [part for parts in zip(*pairs, strict=True) for part in parts]
    return tuple(_finite(entry, "a list whose entries are finite numbers") for entry in entries)


def unit_by_unit(parts: Vector, dim: int) -> list[float]:
    """Reorder all real and then all imaginary parts, so that each unit has its `dim` of both in a row."""
    halves = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    return [part for at in range(0, len(halves[0]), dim) for half in halves for part in half[at : at + dim]]


def teacher_weights(value: Any) -> Vector:
    """All of the teacher's weights as one flat tuple. They may be written as a list for each unit."""
    weights = tuple(weight for unit in weight_starts(value) for weight in unit)
    if not 1 / LARGEST_SCALE <= (length := math.hypot(*weights)) <= LARGEST_SCALE:
        raise ValueError(
            f"must have a length from {1 / LARGEST_SCALE:g} to {LARGEST_SCALE:g}, not {length:g}"
        )
    return weights


def _starts(value: Any) -> list[Any]:
    """A value as a list of starts. A list of lists is that already, and anything else is the start of all."""
    return value if isinstance(value, list) and value and isinstance(value[0], list) else [value]


def weight_starts(value: Any) -> tuple[Vector, ...]:
    is_complex = holds_complex(value)
    return tuple(vector(start, is_complex) for start in _starts(value))


def _pair(value: Any) -> ReIm:
    """One bias, written as a real or complex number, or as [re, im]."""
    what = f"true, false, a number or [re, im], each at most {LARGEST_SCALE:g} in size"
    if isinstance(value, complex):
        value = [value.real, value.imag]
    parts = value if isinstance(value, list) else [value, 0]
    if len(parts) != 2:
        raise _expected(what, value)
    real, imaginary = (_finite(part, what) for part in parts)
    if max(abs(real), abs(imaginary)) > LARGEST_SCALE:
        raise _expected(what, value)
    return real, imaginary


def bias(value: Any) -> bool | ReIm:
    return _pair(value) if (truth := _truth(value)) is None else truth


def bias_starts(value: Any) -> bool | tuple[ReIm, ...]:
    if (truth := _truth(value)) is not None:
        return truth
    return tuple(map(_pair, value if isinstance(value, list) and holds_complex(value) else _starts(value)))


def biases(value: Any) -> Outputs:
    """A bias for each unit. None may be written as [re, im], since a list of lists means several starts."""
    if any(isinstance(entry, list) for entry in _one_or_more(value)):
        raise _expected('a number for each unit, with a complex one written as "0.1 + 0.2j"', value)
    return output_weights(value)


def biases_starts(value: Any) -> tuple[Outputs, ...]:
    return tuple(map(biases, _starts(value)))


def memory(value: Any) -> int:
    """A number of bytes, which may be written with a unit."""
    what = 'a size such as "2GB" or "500MiB"'
    size = value
    if isinstance(value, str) and re.fullmatch(rf"(?:{_DECIMAL}) ?[A-Za-z]+", value):
        with suppress(ValueError):
            size = int(TypeAdapter(ByteSize).validate_python(value))
    if not 0 < (size := _integer(size, what)) < 2**63:
        raise _expected(what, value)
    return size


def path(value: Any, what: str = "the path of an HDF5 or .npz file") -> Path:
    if not is_one_line(value):
        raise _expected(what, value)
    return Path(value)


def result_path(value: Any) -> Path:
    return path(value, 'the path of a result, such as "a.h5"')


def origin(value: Any) -> str:
    """The text that `start_keys.origin_name` writes."""
    if not (isinstance(value, str) and re.fullmatch(r"[0-9a-f]{16} after [0-9]{1,20} steps", value)):
        raise ValueError("is written by fastneuron; to go on from a result, set student.start_from")
    return value
