"""A result in the place of a spec: a run's file and a sweep's folder hold the specs that made them."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py

from fastneuron.arguments import checked_path
from fastneuron.exceptions import BadInput
from fastneuron.presets import preset_paths
from fastneuron.sample_file import Sizes
from fastneuron.spec import KEYS, Kind, Spec
from fastneuron.spec.rules import IDLE_WITH_FILE
from fastneuron.spec.tables import Tables, check_known
from fastneuron.store.origin import named_origin
from fastneuron.store.reading import opened
from fastneuron.sweep.folder import MANIFEST, Sweep

# The keys that an existing result can go on under. Another start_from is another origin.
_FREE_KEYS = [
    key for key, each in KEYS.items() if each.kind is not Kind.IDENTITY and key != "student.start_from"
]
# A stored spec holds all of these, and a file of samples takes their place.
_GIVEN_BY_A_FILE = {*IDLE_WITH_FILE, *(f"data.{name}" for name in Sizes._fields)}


def result_in(source: object) -> Path | None:
    """The path, if `source` is that of a result and not a spec."""
    if not isinstance(source, str | os.PathLike) or not str(source) or "\0" in str(source):
        return None
    path = checked_path("the spec", source)
    try:
        if path.is_dir():  # A sweep's folder is often named after its preset, and that name means the preset.
            return path if (path / MANIFEST).exists() and source not in preset_paths() else None
        return path if path.is_file() and h5py.is_hdf5(path) else None
    except OSError:
        return None  # Reading it as a spec explains the fault.


def stored_keys(path: Path, overrides: Mapping[str, Any], out: Path) -> dict[str, Any]:
    """The keys of the run in this file, for a run into `out` to which the caller applies `overrides`.

    If those make it another run, the keys that fastneuron chose are left out, so that it chooses them anew.
    """
    with opened(path, copies=True, is_input=True) as file:
        if "swept" in file.attrs:
            raise BadInput(
                f"{path} is a collected sweep, which holds no checkpoints and cannot go on; "
                "run the sweep's folder or its spec, and collect again"
            )
        if "spec" not in file.attrs:
            raise BadInput(f"{path} is a part of a result without its spec; run the original")
        text = file.attrs["spec"]
        is_copy = "checkpoint" not in file
    if is_copy and out.exists() and out.samefile(path):
        raise BadInput(
            f"{path} is a copy that another program saved, and has no state to go on from; "
            "run the original, or name another output to run its spec anew"
        )
    spec = Spec.from_toml(text.decode() if isinstance(text, bytes) else text)
    unset = set(spec.chosen if overrides.keys() - _FREE_KEYS else ())
    if overrides.get("data.file"):
        unset |= _GIVEN_BY_A_FILE
    return {key: value for key, value in spec.settings().items() if key not in unset}


def stored_sweep(folder: Path, overrides: Mapping[str, Any], out: Path) -> Sweep:
    """The sweep in this folder, with the `overrides` in all of its cells. They may only be _FREE_KEYS."""
    sweep = Sweep.read(folder)
    if out.resolve() != folder.resolve():
        raise BadInput(f"the sweep {folder} goes on in its own folder; for another one, run its spec")
    for key, value in overrides.items():
        if value is not None and not key.startswith("sweep."):
            check_known(key, value)
        if key not in _FREE_KEYS or key in sweep.dimensions or value is None:
            free = ", ".join(key for key in _FREE_KEYS if key not in sweep.dimensions)
            raise BadInput(f"a sweep's folder can only be given {free}; to change {key}, run its spec")
    values = {key: Tables.read(overrides).value(key) for key in overrides}
    if not values:
        return sweep
    cells = []
    origins_checked: set[str | None] = set()
    for cell in sweep.cells:
        spec = Spec.from_toml(cell.spec.changed(values).to_toml())  # Reading it checks it.
        spec.descent.step_sizes.check(spec.descent.steps)
        if (path := spec.student.start_from) and (name := spec.student.origin) not in origins_checked:
            named_origin(path, name, [*cell.keepers, cell.file]).check_serves(spec.repeats)
            origins_checked.add(name)
        cells.append(replace(cell, spec_text=spec.to_toml()))
    return replace(sweep, cells=cells)
