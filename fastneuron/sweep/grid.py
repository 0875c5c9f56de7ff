"""From a spec's [sweep] table to its cells, each checked and named.

Each list in the table is a dimension, and the named cases together are one more. Every cell's spec is
resolved here, so a bad cell stops the sweep before anything is written.
"""

import hashlib
import itertools
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from fastneuron.exceptions import BadInput
from fastneuron.spec import KEYS, Kind, Overrides, Spec, SpecSource
from fastneuron.spec.key_formulas import Keys, keys_named
from fastneuron.spec.magnitudes import FileFacts
from fastneuron.spec.resolved import keys_of
from fastneuron.spec.source import overridden, read_overrides
from fastneuron.spec.tables import Tables, check_known
from fastneuron.spec.values import is_one_line, rounded, shown
from fastneuron.store.following import Origins
from fastneuron.sweep.folder import AxisLabel, Cell, Sweep, coordinates_text, label_text

MOST_CELLS = 100_000


def run_or_sweep(
    source: SpecSource | Spec,
    overrides: Overrides,
    folder: Path,
    *,
    as_sweep: bool = False,
    origins: Origins | None = None,
) -> Spec | Sweep:
    """The one run or the sweep that a spec describes. Nothing is written.

    With `as_sweep`, one run becomes a sweep of one cell, over its seed.
    """
    forced = read_overrides(overrides)
    base, swept = split_off_sweep(keys_of(source, forced))
    origins = origins or Origins()
    spec_of = partial(origins.spec_of, facts_of=cache(FileFacts))
    if not swept and as_sweep:
        swept = {"seed": [spec_of(base).seed]}
    if not swept:
        return spec_of(base)
    cases = _read_cases(swept.pop("cases")) if "cases" in swept else {}
    # An override holds in every cell, whatever the lists and cases say.
    swept |= {key: [value] for key, value in forced.items() if key in swept and f"sweep.{key}" not in forced}
    cases = {name: case | {key: forced[key] for key in case if key in forced} for name, case in cases.items()}
    return replace(_expand(base, _axes(swept, cases), folder, spec_of), origins=origins.used)


def split_off_sweep(keys: Keys) -> tuple[Keys, Keys]:
    """The keys outside [sweep], and those that are set inside it, without their prefix."""
    base = {key: value for key, value in keys.items() if not key.startswith("sweep.")}
    swept = {
        key.removeprefix("sweep."): keys[key] for key in keys if key not in base and keys[key] is not None
    }
    return base, swept


def fingerprint(name: str) -> str:
    """The hash at the end of a cell's name, which says what run it is."""
    return name.rpartition("-")[2]


def _read_cases(cases: Any) -> dict[str, Keys]:
    """The keys that each case sets, by the case's name."""
    if not isinstance(cases, list) or not cases or not all(isinstance(case, dict) for case in cases):
        raise BadInput("sweep.cases must be a list of tables; begin each with [[sweep.cases]] and a name")
    named: dict[str, Keys] = {}
    for number, case in enumerate(cases, 1):
        # "none" has been read as None, but is a fair name, as for the case without noise.
        name = "none" if case.get("name", "") is None else case.get("name")
        if not isinstance(name, str) or not is_one_line(name):
            raise BadInput(f'sweep.cases: case {number} needs a name on one line, such as name = "wide"')
        if name in named:
            raise BadInput(f"sweep.cases: two cases are named {shown(name)}; rename one")
        named[name] = {key: value for key, value in case.items() if key != "name"}
    return named


def _axes(lists: Keys, cases: dict[str, Keys]) -> dict[str, dict[AxisLabel, Keys]]:
    """For each dimension, the keys that each of its labels sets."""
    for key, values in lists.items():
        with _located("in [sweep]"):
            check_known(key, values)
        if not isinstance(values, list) or not values:
            raise BadInput(f"sweep.{key} must be a list of values, such as [a, b], not {shown(values)}")
        if any(key in case for case in cases.values()):
            raise BadInput(f"{key} is both a list in [sweep] and set by a case; keep one of the two")
    if (size := math.prod(map(len, lists.values())) * max(len(cases), 1)) > MOST_CELLS:
        raise BadInput(
            f"the sweep has {size:,} cells, and the limit is {MOST_CELLS:,}; split it into several"
        )
    axes = {
        key: {label: {key: value} for label, value in zip(_labels(key, values), values, strict=True)}
        for key, values in lists.items()
    }
    if cases:
        axes["case"] = dict(cases.items())
    return axes


def _labels(key: str, values: list[Any]) -> list[AxisLabel]:
    """The labels of a swept key: its values as read, or as text if they do not fit one array."""
    with _located("in [sweep]"):
        read = [_as_read(key, value) for value in values]
    for text, times in Counter(_as_text(rounded(value)) for value in read).items():
        if times > 1:
            raise BadInput(f"sweep.{key} lists {text} twice; remove one")
    types = set(map(type, read))
    fit_int64 = types == {int} and all(number < 2**63 for number in read)
    if fit_int64 or types in ({bool}, {float}, {str}):
        return read
    return [_as_text(value) for value in read]


def _as_read(key: str, value: Any) -> Any:
    """The value as the spec reads it. A formula of other keys stays text, as it differs by cell."""
    if keys_named(key, value):
        return _as_written(value)
    return None if value is None else _simplest(key, Tables.read({key: value}).value(key))


def _as_written(value: Any) -> str:
    """A formula, or a list with formulas, as text in lower case and with single spaces."""
    if isinstance(value, list):
        return f"[{', '.join(map(_as_written, value))}]"
    return " ".join(str(value).lower().split())


def _simplest(key: str, value: Any) -> Any:
    """The value as a user would write it: one start without its list, and a real bias as a number."""
    if key.startswith("student.") and isinstance(value, tuple) and len(value) == 1:
        value = value[0]
    if key.endswith(".bias") and isinstance(value, tuple) and value[1] == 0:
        value = value[0]
    return value


def _as_text(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_as_text, value))}]"
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "none" if value is None else label_text(value)


def _expand(
    base: Keys, axes: dict[str, dict[AxisLabel, Keys]], folder: Path, spec_of: Callable[[Keys], Spec]
) -> Sweep:
    """The sweep with one cell for each combination of labels. Two cells of the same run are refused."""
    cells: dict[str, Cell] = {}
    derived = set[str]()  # the keys that are formulas of others in some cell
    for labels in itertools.product(*axes.values()):
        coordinates = dict(zip(axes, labels, strict=True))
        keys = base
        for dimension, label in reversed(coordinates.items()):  # A case may unset a whole table.
            keys = overridden(keys, axes[dimension][label])
        with _located(f"in the cell {coordinates_text(coordinates)[:200]}"):
            spec = spec_of(keys)
        derived.update(key for key, value in keys.items() if key not in derived and keys_named(key, value))
        cell = Cell(folder, cell_name(spec.identity(), spec, coordinates), coordinates, spec.to_toml())
        # Two formulas of one list may meet in a cell, as 4·d and d² do at d = 4. Each then has its own file.
        if twin := cells.get(fingerprint(cell.name)):
            listed = {key: coordinates[key] for key in derived & axes.keys()}
            if any(twin.coordinates[key] != label for key, label in listed.items()):
                cell = replace(cell, name=cell_name(spec.identity() | {"listed": listed}, spec, coordinates))
        if (twin := cells.setdefault(fingerprint(cell.name), cell)) is not cell:
            raise BadInput(
                f"the cells {coordinates_text(twin.coordinates)} and {coordinates_text(coordinates)} "
                "are the same run; "
                "remove one of the values from [sweep]"
            )
    dimensions = {key: list(labels) for key, labels in axes.items()}
    return Sweep(folder, dimensions, list(cells.values()), derived=frozenset(derived))


def cell_name(identity: Keys, spec: Spec, coordinates: Mapping[str, AxisLabel]) -> str:
    """A cell's name: its coordinates for people to read, then its fingerprint.

    The fingerprint is a hash of the identity, the other swept keys and the case's name. Stored cells are
    found by it, so what goes into it must not change.
    """
    if "data.file" not in coordinates:  # A result knows its samples by their digest, so their file may move.
        identity = {key: value for key, value in identity.items() if key != "data.file"}
    others = {
        key: spec.value(key) for key in coordinates if key in KEYS and KEYS[key].kind is not Kind.IDENTITY
    }
    defining = json.dumps([identity, others, coordinates.get("case")], sort_keys=True, default=str)
    readable = ",".join(
        f"{key}={re.sub(r'[^A-Za-z0-9.+-]+', '_', label_text(label))[-24:]}"
        for key, label in sorted(coordinates.items())
    )
    return f"{readable[:120]}-{hashlib.sha256(defining.encode()).hexdigest()[:16]}"


@contextmanager
def _located(place: str) -> Iterator[None]:
    """Put the place in front of the message of any BadInput from this block."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{place}: {error}") from None
