"""The checks of samples, whether they come from a file or from Python.

A refusal calls an array by its `name`. An array may be a piece of a longer one, from its `first_row` on.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastneuron.arrays import Floats
from fastneuron.exceptions import BadInput


def checked_inputs(array: ArrayLike, name: str) -> Floats:
    """Real (n, 2d) or complex (n, d) inputs as finite, contiguous float64 of shape (n, 2d)."""
    x = _as_array(array, name)
    check_type(x.dtype, name)
    is_complex = x.dtype.kind == "c"
    has_pairs = x.ndim in (1, 2) if is_complex else x.ndim == 2 and x.shape[1] % 2 == 0
    if not x.size or not has_pairs:
        raise BadInput(
            f"{name} has shape {x.shape}; it must be (n, 2d) if real or (n, d) if complex, and not empty"
        )
    return real_columns(x, name)


def real_columns(array: NDArray[Any], name: str, first_row: int = 0) -> Floats:
    """Rows of inputs as finite, contiguous float64: the real parts, then any imaginary parts."""
    x = _as_array(array, name, first_row).reshape(len(array), -1)
    return _finite(np.column_stack([x.real, x.imag]) if x.dtype.kind == "c" else x, name, first_row)


def checked_labels(array: ArrayLike, n: int, name: str, first_row: int = 0) -> NDArray[Any]:
    """Labels of shape (n,) or (n, 1) as finite, contiguous float64 or complex128 of shape (n,)."""
    y = _as_array(array, name, first_row)
    check_type(y.dtype, name)
    if y.shape not in ((n,), (n, 1)):
        raise BadInput(
            f"{name} has shape {y.shape}; it must be ({n},) or ({n}, 1), one label for each input row"
        )
    if y.dtype.kind == "c":
        return real_columns(y.reshape(n), name, first_row).view(np.complex128).reshape(n)
    return _finite(y.reshape(n), name, first_row)


def check_type(dtype: np.dtype[Any], name: str) -> None:
    if dtype.kind not in "biufc":
        raise BadInput(f"{name} must hold real or complex numbers, not {_described(dtype)}")


def _described(dtype: np.dtype[Any]) -> str:
    if dtype.kind in "SUT":
        return "text"
    return "records" if dtype.names else str(dtype)


def _as_array(array: ArrayLike, name: str, first_row: int = 0) -> NDArray[Any]:
    """A plain array of these values. Ragged rows and masked values are refused."""
    try:
        values = np.asarray(array)
    except (ValueError, TypeError):
        raise BadInput(f"{name} must be an array of numbers, with rows of one length") from None
    if isinstance(array, np.ma.MaskedArray) and np.ma.is_masked(array) and values.ndim:
        row = first_row + np.argwhere(np.ma.getmaskarray(array))[0, 0]
        raise BadInput(
            f"{name} has a masked value in row {row} (counting from 0), such as a fill value or one "
            "outside its valid range; remove or fill that row"
        )
    return values


def _finite(array: NDArray[Any], name: str, first_row: int) -> Floats:
    """The array as contiguous float64. NaN and infinity are refused."""
    with np.errstate(over="ignore"):  # a long double past float64 is reported below
        values = np.ascontiguousarray(array, np.float64)
    if not (finite := np.isfinite(values)).all():
        place = np.unravel_index(finite.argmin(), values.shape)
        raise BadInput(
            f"{name} has {values[place]} in row {first_row + place[0]} (counting from 0); "
            "remove or repair that row"
        )
    return values
