"""Planning a spec for an output that an earlier release may have begun, under other defaults."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from fastneuron.exceptions import BadInput
from fastneuron.spec import Spec
from fastneuron.spec.editions import FIRST, LATEST, defaults_of
from fastneuron.store.header import read_header
from fastneuron.sweep.folder import MANIFEST, Sweep
from fastneuron.sweep.grid import fingerprint

logger = logging.getLogger("fastneuron")


def with_defaults_of(path: Path, latest: Spec | Sweep, under: Callable[[int], Spec | Sweep]) -> Spec | Sweep:
    """`latest`, or what the same keys give `under` the edition that the result at `path` was made with."""
    specs = [latest] if isinstance(latest, Spec) else (cell.spec for cell in latest.cells)
    with suppress(BadInput):  # a result that cannot be read is explained when it is to be continued
        edition = _of_run(path, latest, under) if isinstance(latest, Spec) else _of_sweep(path, under)
        if edition < LATEST:
            if keys := {key for spec in specs for key in _changed(spec, edition)}:
                logger.info("%s keeps the default %s that it was made with", path, " and ".join(sorted(keys)))
            return under(edition)
    return latest


def _changed(spec: Spec, edition: int) -> set[str]:
    """The keys that hold today's default, where that edition had another."""
    then = defaults_of(edition, spec)
    return {k for k, now in defaults_of(LATEST, spec).items() if spec.value(k) == now != then.get(k)}


def _of_run(path: Path, latest: Spec, under: Callable[[int], Spec | Sweep]) -> int:
    if not path.is_file() or not _changed(latest, FIRST):
        return LATEST
    stored = read_header(path).spec
    keys = defaults_of(LATEST, latest)

    def agreeing(edition: int) -> int:
        spec = under(edition)
        assert isinstance(spec, Spec)
        return sum(spec.value(key) == stored.value(key) for key in keys)

    return max(range(LATEST, FIRST - 1, -1), key=agreeing)


def _of_sweep(folder: Path, under: Callable[[int], Spec | Sweep]) -> int:
    """New cells take the defaults of the old, so that seeds which are pooled are alike."""
    if (folder / MANIFEST).exists():
        old = Sweep.read(folder)
        matters = old.edition < LATEST and any(
            defaults_of(old.edition, cell.spec) != defaults_of(LATEST, cell.spec) for cell in old.cells
        )
        return old.edition if matters else LATEST
    if not (found := {fingerprint(file.stem) for file in folder.glob("cells/[!.]*.h5")}):
        return LATEST

    def cells_found(edition: int) -> int:
        sweep = under(edition)
        assert isinstance(sweep, Sweep)
        return sum(fingerprint(cell.name) in found for cell in sweep.cells)

    return max(range(LATEST, FIRST - 1, -1), key=cells_found)
