"""Where a run or a sweep goes when the user names no output."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fastneuron.spec import KEYS, Kind, Spec, SpecSource
from fastneuron.spec.values import rounded
from fastneuron.sweep.folder import Sweep
from fastneuron.sweep.grid import split_off_sweep


def _hashed(keys: dict[str, Any], is_run: bool) -> Path:
    """The name of a run's file or a sweep's folder, made from a hash of these keys."""
    digest = hashlib.sha256(repr(keys).encode()).hexdigest()[:8]
    return Path(f"run-{digest}.h5" if is_run else f"sweep-{digest}")


def output_from_source(source: SpecSource | Spec, keys: dict[str, Any]) -> Path | None:
    """The default output in the working folder, if it follows from the source and its keys as given.

    A file or a preset gives its own name. A dict with student.start_from gets a hash of its first cell's
    keys, so that its result is found even when the origin is gone. For any other dict this is None, and
    `default_output` gives the name once the spec is resolved.
    """
    first, lists = split_off_sweep(keys)
    if not isinstance(source, Mapping | Spec):
        return Path(Path(source).name.removesuffix(".toml") + ("" if lists else ".h5"))
    first |= {key: values[0] for key, values in lists.items() if isinstance(values, list) and values}
    if isinstance(first.get("cases"), dict):
        first |= first.pop("cases")
    if not (start_from := first.get("student.start_from")):
        return None
    identity = {key: first.get(key) for key, each in KEYS.items() if each.kind is Kind.IDENTITY}
    given = {key: value for key, value in identity.items() if value is not None}
    return _hashed(rounded(given) | {"student.start_from": start_from}, is_run=not lists)


def default_output(resolved: Spec | Sweep) -> Path:
    """The default output of a dict: a hash of the identity keys of the run, or of the sweep's first cell.

    The hash leaves out the values that fastneuron chose, so a later release finds the same result.
    """
    spec = resolved if isinstance(resolved, Spec) else resolved.cells[0].spec
    given = {key: value for key, value in rounded(spec.identity()).items() if key not in spec.chosen}
    return _hashed(given, is_run=isinstance(resolved, Spec))
