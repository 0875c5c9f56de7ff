"""Laying a sweep over a folder that may hold an earlier form of it, without losing results.

`fitted_to_folder` only checks and `install` only then writes, so a refusal or a dry run changes nothing.
"""

import logging
from contextlib import suppress
from dataclasses import replace
from functools import cache

from fastneuron.exceptions import BadInput, FastneuronError
from fastneuron.overwriting import OverwriteMark
from fastneuron.sample_file import digest_of
from fastneuron.spec import KEYS
from fastneuron.store.existing import decide, identity_differences, larger_in_file
from fastneuron.store.header import read_header
from fastneuron.store.lock import is_locked, writer_lock
from fastneuron.store.origin import Origin
from fastneuron.store.rawfile import explained_write_errors
from fastneuron.sweep.earlier import continued_cells
from fastneuron.sweep.folder import (
    MANIFEST,
    Cell,
    Sweep,
    cell_files,
    coordinates_text,
    origin_file,
    origin_files,
    write_whole,
)
from fastneuron.sweep.grid import fingerprint

logger = logging.getLogger("fastneuron")


def fitted_to_folder(sweep: Sweep, overwrite: bool) -> Sweep:
    """The sweep, with its cells as they continue those in the folder. Another sweep there is refused."""
    folder = sweep.folder
    if folder.is_file() or folder.suffix in (".h5", ".hdf5"):
        raise BadInput(
            f"a sweep needs a folder, not the file {folder}; `fastneuron collect` makes one file of it later"
        )
    old = _stored_sweep(sweep)
    if overwrite:
        return sweep
    cells = continued_cells(sweep, old)
    _check_same_samples(sweep, cells)
    kept = {cell.name for cell in cells}
    if left_out := [cell for cell in old.cells if cell.name not in kept and cell.file.exists()]:
        _check_same_sweep(old, sweep, left_out)
        logger.info(
            "%d earlier cells are no longer in the sweep; their files stay in %s, and count again "
            "when their values are listed again",
            len(left_out),
            folder / "cells",
        )
    return replace(sweep, cells=cells)


def install(sweep: Sweep, overwrite: bool) -> None:
    """Write the sweep's manifest and origins into its folder, and with `overwrite` remove the old results.

    Slurm's tasks do not call this, so a requeued task never overwrites.
    """
    old = _stored_sweep(sweep)
    with explained_write_errors(sweep.folder):
        if overwrite:
            mark = OverwriteMark(
                sweep.folder / "slurm" / "overwritten", (cell.spec_text for cell in sweep.cells)
            )
            if not mark.spares(sweep.folder):
                _remove_results(old, sweep)
                mark.leave()
        _keep_origins(sweep, overwrite)
        if overwrite or old != sweep:
            sweep.write()
        for cell in sweep.cells:  # Those that failed are about to be tried again.
            cell.log.unlink(missing_ok=True)


def _keep_origins(sweep: Sweep, overwrite: bool) -> None:
    """Copy the origins into the folder, so that a cell which begins much later starts from the same."""
    for origin in sweep.origins:
        file = origin_file(sweep.folder, origin.name)
        if overwrite or not Origin.kept_in([file]):
            write_whole(file, origin.as_file())
    if overwrite and (files := origin_files(sweep.folder)):
        for file in set(files) - {file for cell in sweep.cells for file in cell.keepers}:
            file.unlink()


def unfinished(cells: list[Cell]) -> list[Cell]:
    """The cells whose files do not yet hold all that is asked of them, or cannot be used."""
    pending = []
    beyond = []  # in words, what each finished cell holds beyond what was asked
    for cell in cells:
        # A file that cannot be used fails its own cell, when that is run.
        with suppress(FastneuronError):
            decision = decide(cell.spec, cell.file, overwrite=False)
            if decision.action == "nothing":
                if larger := larger_in_file(decision.spec, cell.spec):
                    beyond.append(larger)
                continue
        pending.append(cell)
    if beyond:
        logger.info(
            "%d cells keep more than was asked, such as %s: a result never shrinks", len(beyond), beyond[0]
        )
    return pending


def _stored_sweep(sweep: Sweep) -> Sweep:
    """The sweep that the folder holds, or one without cells."""
    return Sweep.read(sweep.folder) if (sweep.folder / MANIFEST).exists() else Sweep(sweep.folder, {}, [])


def _check_same_sweep(old: Sweep, new: Sweep, left_out: list[Cell]) -> None:
    """Refuse a new sweep that leaves out old cells because a key outside the lists has changed.

    Cells may be left out by a change of the lists, but not by a change of what their coordinates stand for.
    """
    at = {frozenset(cell.coordinates.items()): cell for cell in new.cells}
    for cell in left_out:
        successor = at.get(frozenset(cell.coordinates.items()))
        if successor and (differences := identity_differences(cell.spec, successor.spec)):
            raise _another_sweep(
                new, f"in the cell {coordinates_text(cell.coordinates)}, {'; '.join(differences)}"
            )
    fixed = (_fixed_keys(old) & _fixed_keys(new)) - new.derived  # A formula's value follows the lists.
    differences = identity_differences(old.cells[0].spec, new.cells[0].spec)
    if differences := [text for text in differences if text.partition(" ")[0] in fixed]:
        raise _another_sweep(new, "; ".join(differences))


def _check_same_samples(sweep: Sweep, cells: list[Cell]) -> None:
    """Refuse a data.file whose samples have changed, or new cells would not compare with the old."""
    digest = cache(digest_of)
    for cell in cells:
        if cell.spec.data.file and cell.file.exists():
            try:
                stored = read_header(cell.file).data_digest
            except BadInput:
                continue  # The file fails its own cell, when that is run.
            if stored != digest(cell.spec.data.file):
                raise _another_sweep(
                    sweep, f"the samples in {cell.spec.data.file} are not those it was run on"
                )


def _fixed_keys(sweep: Sweep) -> set[str]:
    """The keys that are not swept, and have one value in all cells."""
    first, *others = (cell.spec for cell in sweep.cells)
    unswept = KEYS.keys() - sweep.dimensions.keys()
    return {key for key in unswept if all(spec.value(key) == first.value(key) for spec in others)}


def _another_sweep(sweep: Sweep, differences: str) -> BadInput:
    return BadInput(
        f"{sweep.folder} holds a different sweep ({differences}); "
        "choose another output, or replace it with --overwrite"
    )


def _remove_results(old: Sweep, new: Sweep) -> None:
    """Delete the results of both sweeps' cells, but none if any is being written. Other files stay."""
    runs = {fingerprint(cell.name) for cell in old.cells + new.cells}
    files = {path for path in cell_files(new.folder) if fingerprint(path.stem) in runs}
    # A cell that has just begun has a writer but no file yet.
    for file in filter(is_locked, files | {cell.file for cell in old.cells}):
        with writer_lock(file):  # This raises the error that names the writer.
            pass
    for file in files:
        file.unlink()
