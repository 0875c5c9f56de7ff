"""Where a run or a sweep goes when the user names no output."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fastneuron.exceptions import BadInput
from fastneuron.spec import Source, Spec, unmarked
from fastneuron.spec.values import rounded
from fastneuron.store.header import read_header
from fastneuron.sweep.folder import Sweep


def default_output(source: Source | Spec, planned: Spec | Sweep) -> Path:
    """In the working folder, named after the spec. A dict has no name, so it gets a hash of its keys.

    The hash leaves out the values that fastneuron chose, so a later release finds the same result.
    """
    is_run = isinstance(planned, Spec)
    kind, suffix = ("run", ".h5") if is_run else ("sweep", "")
    if not isinstance(source, Mapping | Spec):
        return Path(Path(source).name.removesuffix(".toml") + suffix)

    def named(keys: dict[str, Any]) -> Path:
        return Path(f"{kind}-{hashlib.sha256(repr(keys).encode()).hexdigest()[:8]}{suffix}")

    spec = planned if isinstance(planned, Spec) else planned.cells[0].spec
    identity = spec.identity()
    path = named({key: value for key, value in rounded(identity).items() if key not in spec.chosen})
    earlier = map(named, unmarked.identities(spec, identity, spec.chosen))
    if path.exists():
        return path
    return next((each for each in earlier if each.exists() and not _holds_another(each, spec)), path)


def _holds_another(path: Path, spec: Spec) -> bool:
    """Whether the name is that of a result whose user set, by hand, what was once the default."""
    try:
        stored = (cell.spec for cell in Sweep.read(path).cells) if path.is_dir() else [read_header(path).spec]
        return all(not spec.chosen <= each.chosen for each in stored)
    except BadInput:
        return False  # Continuing it explains the fault.
