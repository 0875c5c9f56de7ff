"""A sweep as one self-contained HDF5 file."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from fastneuron.arguments import check_not_an_input, checked, checked_path
from fastneuron.exceptions import BadInput, FastneuronError
from fastneuron.loading import Snapshot
from fastneuron.sample_file import files_of
from fastneuron.signals import stop_on_signals
from fastneuron.spec.values import switch
from fastneuron.store.collected import write_collected
from fastneuron.store.lock import writer_lock
from fastneuron.store.rawfile import explained_write_errors
from fastneuron.store.reading import is_collected, lazy_arrays
from fastneuron.sweep.folder import MANIFEST, Sweep
from fastneuron.sweep.grid import fingerprint
from fastneuron.sweep.reading import warn_of_unfinished

_AGAIN = "run the same command again to collect"


def collect(folder: str | os.PathLike[str], out: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
    """Copy a sweep's folder, finished or not, into the one HDF5 file `out`, and give its path.

    The file appears whole or not at all. It can be loaded, fitted and plotted like the folder, but it has no
    checkpoints and cannot be run further. An existing `out` is replaced only if it is an earlier collection
    that holds nothing more than this one, or with `overwrite`.
    """
    folder, out = checked_path("the sweep", folder), checked_path("the output", out)
    overwrite = checked("overwrite", switch, overwrite)
    if out.exists() and not out.is_file():
        raise BadInput(f"{out} is not a file; name an output such as sweep.h5")
    target = Path(os.path.realpath(out))
    with stop_on_signals() as stop:
        with stop.at_once(_AGAIN):
            sweep = Sweep.read(folder)
            _check_apart(sweep, out, target)
            snapshot = Snapshot(sweep)
        if not len(snapshot.stack.frame["step"]):
            raise FastneuronError(f"no cell of {folder} has a result yet; see `fastneuron status`")
        with explained_write_errors(out):
            target.parent.mkdir(parents=True, exist_ok=True)
            with writer_lock(target):
                if target.exists() and not overwrite and not _supersedes(sweep, snapshot, target):
                    raise BadInput(
                        f"{out} holds something that {folder} does not; "
                        "choose another output, or replace it with --overwrite"
                    )
                # A signal waits for the end of a cell, as HDF5 must not be interrupted.
                write_collected(
                    target, snapshot.stack, snapshot.runs(), lambda: stop.raise_if_requested(_AGAIN)
                )
    warn_of_unfinished(sweep.dimensions, snapshot.stack.frame["state"], folder)
    return out


def _check_apart(sweep: Sweep, out: Path, target: Path) -> None:
    """Refuse an output that is a part of the sweep or of its samples. `target` is its real path.

    All of cells/ is refused, since a name there may be that of a cell which is yet to run or is left out.
    """
    if target.parent == (sweep.folder / "cells").resolve():
        raise BadInput(f"{out} is among the sweep's own cells; choose another output")
    own = [sweep.folder / MANIFEST, *(cell.file for cell in sweep.cells)]
    check_not_an_input(out, own, "a part of the sweep")
    if out.exists():
        for samples, _ in sweep.sample_files():
            files = {samples}
            with suppress(BadInput):  # Collecting does not need the samples.
                files = files_of(samples)
            check_not_an_input(out, files, "a file of the sweep's samples")


def _supersedes(sweep: Sweep, snapshot: Snapshot, path: Path) -> bool:
    """Whether the file is a collected sweep with no more rows of any cell than the snapshot has."""
    if not is_collected(path):
        return False
    now = dict(zip((fingerprint(cell.name) for cell in sweep.cells), snapshot.rows_done(), strict=True))
    with lazy_arrays(path) as (_, old):
        rows_done = old["rows_done"][1]
        return all(
            rows_done[index].sum() <= now.get(fingerprint(str(name)), 0)
            for index, name in np.ndenumerate(old["cell"][1])
        )
