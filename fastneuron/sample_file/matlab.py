"""The arrays of a MATLAB file up to v7, its default, which SciPy reads. A v7.3 file is HDF5."""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import scipy.io
import scipy.sparse
from numpy.typing import NDArray

from fastneuron.exceptions import BadInput
from fastneuron.sample_file.remembering import remembered
from fastneuron.sample_file.stored import Contents, Sliced, Stored, find_names

_OBJECT = "None"  # SciPy's name for every string array, table, date and categorical array


def matlab_arrays(path: Path) -> Contents:
    return remembered([path], _arrays, path), {path}


def _arrays(path: Path) -> dict[str, Stored]:
    """The samples' arrays, each of which loads its values again when it is read.

    The whole file is loaded to learn their shapes and types, since SciPy's `whosmat` fails on objects and
    cannot see complex numbers.
    """
    loaded = _load(path)
    try:
        names = find_names([name for name in loaded if name != _OBJECT and not name.startswith("__")])
    except BadInput as error:
        hint = ". Its strings, tables and categorical arrays are not numbers" if _OBJECT in loaded else ""
        raise BadInput(f"{error}{hint}") from None
    arrays: dict[str, Stored] = {}
    for ours, name in names.items():
        if scipy.sparse.issparse(values := loaded[name]):
            raise BadInput(f"{name} is sparse; save it as a full matrix of numbers")
        arrays[ours] = Sliced(values.shape, values.dtype, partial(_read, path, name), chunk=values.shape)
    return arrays


def _read(path: Path, name: str, index: tuple[slice, ...]) -> NDArray[Any]:
    return _load(path, name)[name][index]


def _load(path: Path, only: str | None = None) -> dict[str, Any]:
    """The file's variables, or `only` one. SciPy's warning that several objects share a name is silenced."""
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            return scipy.io.loadmat(file, variable_names=only)
        except (OSError, ValueError, TypeError, IndexError, scipy.io.matlab.MatReadError) as error:
            raise BadInput(
                f"SciPy cannot read this MATLAB file ({error}); copy it again, or save only x and y in it"
            ) from None
