"""A sweep as one self-contained HDF5 file."""

import os
from contextlib import closing
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from fastneuron.arguments import checked, checked_path
from fastneuron.errors import BadInput, FastneuronError
from fastneuron.signals import stop_on_signals
from fastneuron.spec.values import switch
from fastneuron.store import Result
from fastneuron.store.layout import SWEEP_FORMAT, Variable
from fastneuron.store.lock import writer_lock
from fastneuron.store.rawfile import RawFile, explained_write_errors
from fastneuron.store.reading import opened, read_array
from fastneuron.sweep.grid import fingerprint
from fastneuron.sweep.loading import read_sweep, warn_of_unfinished


def collect(folder: str | os.PathLike[str], out: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
    """Copy what a sweep has so far into the file `out`, which appears whole or not at all.

    Without `overwrite`, only an earlier collection that holds nothing more than this one is replaced.
    """
    folder, out = checked_path("the sweep", folder), checked_path("the output", out)
    overwrite = checked("overwrite", switch, overwrite)
    if out.exists() and not out.is_file():
        raise BadInput(f"{out} is not a file; name an output such as sweep.h5")
    with stop_on_signals() as stop, stop.at_once("run the same command again to collect"):
        result = read_sweep(folder)
        if not len(result["step"]):
            raise FastneuronError(f"no cell of {folder} has a result yet; see `fastneuron status`")
        with explained_write_errors(out):
            target = Path(os.path.realpath(out))
            target.parent.mkdir(parents=True, exist_ok=True)
            with writer_lock(target):
                if target.exists() and not overwrite and not _supersedes(result, target):
                    raise BadInput(
                        f"{out} holds something that {folder} does not; "
                        "choose another output, or replace it with --overwrite"
                    )
                _write(result, target)
    warn_of_unfinished(result, folder)
    return out


def _supersedes(result: Result, path: Path) -> bool:
    with opened(path) as old:
        if old.attrs["format"] != SWEEP_FORMAT:
            return False
        before = _rows_by_cell(read_array(old, "cell"), read_array(old, "rows_done"))
    now = _rows_by_cell(result["cell"], result["rows_done"])
    return all(rows <= now.get(cell, 0) for cell, rows in before.items())


def _rows_by_cell(names: NDArray[Any], rows_done: NDArray[Any]) -> dict[str, int]:
    return dict(zip(map(fingerprint, names.flat), rows_done.sum(-1).flat, strict=True))


def _write(result: Result, path: Path) -> None:
    variables = {name: _variable(result, name) for name in result.arrays}
    with closing(RawFile.drafted(path, variables, result.attrs)) as file:
        for name, variable in variables.items():
            if variable.text is None:
                file.write(name, result[name])
        file.publish()


def _variable(result: Result, name: str) -> Variable:
    array, axes = result[name], result.dimensions[name]
    if array.dtype.hasobject:
        return Variable(axes, array.shape, text=array)
    if array.dtype == bool:
        return Variable(axes, array.shape, "i1", {"dtype": "bool"})  # as xarray stores them
    return Variable(axes, array.shape, array.dtype.str, result.array_attrs.get(name))
