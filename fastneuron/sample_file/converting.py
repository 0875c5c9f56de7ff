"""Advice for a file that is not read: the Python that converts a table to an .npz file.

Such a file does not say which numbers are the labels, so the user has to confirm that.
"""

import itertools
import re
from pathlib import Path

_NUMBER = re.compile(r"\s*[-+]?\.?\d")


def advice_for_npy(path: Path) -> str:
    table = _conversion(path, f"t = np.load({str(path)!r})", "x=t[:, :-1], y=t[:, -1]")
    apart = _conversion(path, f"x = np.load({str(path)!r}); y = np.load('y.npy')", "x=x, y=y")
    return (
        "an .npy file holds one array, and both x and y are needed. Convert it in Python, and use the new "
        f"file. If its last column is the label: `{table}`. If the labels are in y.npy: `{apart}`"
    )


def advice_for_other(path: Path) -> str:
    """Advice for a file of no known format. If it is text, its first line tells how to load it."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        line = file.readline(2**16).rstrip()
    if not line or not line.replace("\t", " ").isprintable():
        return (
            "it is not a whole .npz, HDF5, netCDF or MATLAB file; write one with numpy.savez(path, x=x, y=y)"
        )
    delimiter = next((mark for mark in "\t;," if mark in line), None)
    fields = [field.strip('"') for field in line.split(delimiter)]
    has_row_names = not fields[0]  # pandas and R leave the heading of that column empty
    has_header = has_row_names or not any(map(_NUMBER.match, fields))
    options = f"delimiter={delimiter!r}, skiprows={has_header:d}, quotechar='\"', encoding='utf-8-sig'"
    # With comments, a row that begins with a spreadsheet's #N/A would be left out silently.
    load = f"t = np.loadtxt({str(path)!r}, {options}, comments=None)"
    code = _conversion(path, load, f"x=t[:, {has_row_names:d}:-1], y=t[:, -1]")
    index = "an index, " if has_row_names else ""
    return (
        f"text such as CSV is not read. If it has {'one' if has_header else 'no'} header line, and then rows "
        f"of {index}the inputs and last the label, convert it in Python and use "
        f"the new file: `{code}`"
    )


def _conversion(path: Path, load: str, arrays: str) -> str:
    """A line of Python that runs `load`, and saves `arrays` beside `path` under a name that is free."""
    endings = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    new = next(new for ending in endings if not (new := path.with_name(f"{path.stem}{ending}.npz")).exists())
    return f"import numpy as np; {load}; np.savez({str(new)!r}, {arrays})"
