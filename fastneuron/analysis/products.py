"""The inner products among a student's units and its teacher's: the order parameters of the field."""

from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastneuron.analysis.by_start import of_parameters
from fastneuron.arrays import Floats
from fastneuron.spec.facts import input_scales
from fastneuron.store import Result
from fastneuron.store.one_run import OneRun, RunResults
from fastneuron.store.reading import require_memory

if TYPE_CHECKING:
    import xarray

_BLOCK_VALUES = 2**21  # weights in memory at once, unless one row has more


def overlaps(results: RunResults) -> "xarray.Dataset":
    """The inner products among the student's and the teacher's units, as a Dataset.

    `Q` is among the student's units and `R` with the teacher's, by start and step; `T` is the teacher's own.
    Q[i, j] = Σ s_k²·w_ik·conj(w_jk), with the `data.scales` s. R has the teacher's v_j in place of w_j. Each
    is complex if it has complex units on either side, and otherwise is the real part: the dot product.

    `results` is a path, or what `load` gives. A neuron counts as one unit. With `data.file` there is only Q.
    A sweep's keys are further dimensions.
    """
    return of_parameters(results, _overlaps_of)


def _overlaps_of(run: OneRun) -> Result:
    """The arrays of `overlaps` for one run, whose weights are read in blocks of starts and rows."""
    spec, found = run.spec, Result({})
    found.add("repeat", ("repeat",), run.repeats)
    found.add("step", ("step",), run.steps)
    width, inputs, is_complex = spec.student.width or 1, 2 * spec.weights_dim, spec.student.is_complex
    scales = input_scales(spec)
    grid = len(run.repeats), len(run.steps)
    taught = run.teacher()["weights"].reshape(-1, inputs) * scales if spec.teacher else np.zeros((0, inputs))
    is_any_complex = is_complex or bool(spec.teacher and spec.teacher.is_complex)
    row_bytes = 8 * width * (width * (1 + is_complex) + len(taught) * (1 + is_any_complex))
    require_memory(row_bytes * grid[0] * grid[1], "a table of these overlaps", "select fewer starts or steps")

    own = np.empty((*grid, width, width), complex if is_complex else float)
    with_teacher = np.empty((*grid, width, len(taught)), complex if is_any_complex else float)
    rows = max(1, _BLOCK_VALUES // (width * max(inputs, width, len(taught))))
    starts = max(1, rows // grid[1])
    for start, row in product(range(0, grid[0], starts), range(0, grid[1], rows)):
        block = slice(start, start + starts), slice(row, row + rows)
        weights = run.rows("weights", *block).reshape(*own[block].shape[:3], inputs) * scales
        own[block] = _products(weights, weights, is_complex)
        with_teacher[block] = _products(weights, taught, is_any_complex)

    found.add("Q", ("repeat", "step", "unit", "other_unit"), own)
    if spec.teacher:
        found.add("R", ("repeat", "step", "unit", "teacher_unit"), with_teacher)
        found.add(
            "T", ("teacher_unit", "other_teacher_unit"), _products(taught, taught, spec.teacher.is_complex)
        )
    return found


def _products(left: Floats, right: Floats, is_complex: bool) -> NDArray[Any]:
    """Σ left·conj(right) for each two units, or its real part."""
    real = left @ right.mT
    if not is_complex:
        return real
    (left_re, left_im), (right_re, right_im) = np.split(left, 2, axis=-1), np.split(right, 2, axis=-1)
    return real + 1j * (left_im @ right_re.mT - left_re @ right_im.mT)
