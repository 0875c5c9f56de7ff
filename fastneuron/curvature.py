"""The curvatures of the exact loss where each start ended, and what kind of point they show that to be."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from fastneuron.analysis.by_start import of_parameters
from fastneuron.engine.hessians import Hessians, Spectra
from fastneuron.engine.kinks import beside_kink
from fastneuron.engine.models import Model, teacher_model
from fastneuron.engine.pool import Pool, thread_count
from fastneuron.exceptions import BadInput
from fastneuron.spec import Spec
from fastneuron.store import Result
from fastneuron.store.one_run import OneRun, RunResults
from fastneuron.store.reading import require_memory

if TYPE_CHECKING:
    import xarray

_BY_START = "verdict", "error", "gradient_norm", "last_step"
_LARGEST_BLOCK = 6000  # parameters in one dense Hessian
_LONGEST_SECONDS = 600
_BLOCK_VALUES = 2**21  # in the Hessians or the weights of the starts that are handled at once
_MATRICES = 5  # how many arrays of the size of a start's Hessian are in memory together
_UNSETTLED = 1e-3  # An error of this share of the largest curvature shows a kink within the differences.
_CHANGE = 10  # The Hessian is taken to change by so many largest curvatures over a unit's size, at most.
_STILL = 1e-3  # A point is stationary if its gradient is under this share of that curvature times its size.


def curvatures(results: RunResults) -> "xarray.DataArray":
    """The eigenvalues (repeat, mode) of the exact loss's Hessian in the learned parameters, rising.

    They are taken at each start's last row. The coordinate `verdict` says what that point is: "minimum",
    "saddle", "flat" or "slope"; or, with NaN for the eigenvalues, "kink", "diverged" or "unknown". The others
    are `error`, which estimates the eigenvalues' own, `gradient_norm` and `last_step`.
    A sweep's keys are further dimensions.
    """
    found = of_parameters(results, _curvatures_of)
    return found.set_coords(_BY_START)["curvature"]


def _curvatures_of(run: OneRun) -> Result:
    """The eigenvalues and the `_BY_START` coordinates of one run. It takes a block of starts at a time."""
    spec, count = run.spec, len(run.repeats)
    if spec.exact_method is None:
        raise BadInput(
            "curvatures need the exact gradient, which this run lacks: it is known for the teachers, "
            'students, inputs and labels that data.mode = "population" takes'
        )
    model = replace(Model.of(spec.student, spec.data), dim=spec.weights_dim)
    teacher = replace(teacher_model(spec), dim=spec.weights_dim)
    hessians, threads = Hessians(spec, teacher.points(run.teacher())), thread_count(None)
    _check_affordable(hessians, count, threads)

    # A start that diverged before the last row has no end to look at, which the row −1 stands for.
    rows = np.where(run.diverged & (run.last_rows < len(run.steps) - 1), -1, run.last_rows)
    eigenvalues = np.full((count, hessians.modes), np.nan)
    errors, slopes = np.full((2, count), np.nan)
    verdicts = np.where(run.diverged, "diverged", "unknown")
    values = max(hessians.largest_block**2, hessians.modes + model.dim * len(hessians.teacher))
    block = max(1, _BLOCK_VALUES // values)
    # The pool has the cores, and BLAS's own threads would spin beside it. Exploded weights give "unknown".
    with Pool(threads) as pool, threadpool_limits(1, "blas"), np.errstate(all="ignore"):
        for first in range(0, count, block):
            starts = slice(first, first + block)
            points = model.points(run.student_at(rows[starts], starts), len(rows[starts]))
            if len(reached := first + np.flatnonzero(rows[starts] >= 0)):
                spectra = hessians(points[reached - first], pool)
                eigenvalues[reached], errors[reached] = spectra.eigenvalues, spectra.error
                slopes[reached] = np.linalg.norm(spectra.gradients, axis=(1, 2))
                verdicts[reached] = _verdicts(spec, hessians, spectra)
    eigenvalues[verdicts == "kink"] = errors[verdicts == "kink"] = np.nan

    found = Result({})
    found.add("curvature", ("repeat", "mode"), eigenvalues)
    steps = np.where(rows >= 0, run.steps[rows], np.nan)
    found.add("repeat", ("repeat",), run.repeats)
    for name, each in zip(_BY_START, (verdicts, errors, slopes, steps), strict=True):
        found.add(name, ("repeat",), each)
    return found


def _check_affordable(hessians: Hessians, starts: int, threads: int) -> None:
    """Refuse a Hessian that is too large, and work that would take too long or too much memory."""
    size = hessians.largest_block
    if size > _LARGEST_BLOCK:
        raise BadInput(
            f"one start's Hessian is dense in {size:,} parameters, and the limit is {_LARGEST_BLOCK:,}; "
            "that grows with the square of the width, and with data.dim if data.scales differ"
        )
    fewer = "select fewer starts, as with results.isel(repeat=slice({}))"
    each = hessians.seconds / threads
    if starts > 1 and starts * each > _LONGEST_SECONDS:
        minutes = math.ceil(starts * each / 60)
        raise BadInput(
            f"the curvatures of {starts:,} starts would take about {minutes:,} minutes; "
            + fewer.format(max(1, int(_LONGEST_SECONDS / each)))
        )
    needed = 8 * (_MATRICES * size**2 + (starts + 2) * hessians.modes)
    if starts > 1:
        remedy = fewer.format(max(1, starts // 10))
    else:
        remedy = "there is one for each weight, so lower data.dim"
    require_memory(needed, "a table of these curvatures", remedy)


def _verdicts(spec: Spec, hessians: Hessians, spectra: Spectra) -> NDArray[np.str_]:
    """What kind of point each start is at: the first of the `cases` that holds, or else "flat"."""
    eigenvalues, error, points, gradients = spectra
    model, student = hessians.model, spec.student
    largest, slope = np.abs(eigenvalues).max(axis=1), np.linalg.norm(gradients, axis=(1, 2))
    size = hessians.sizes(points)[..., : 2 * model.dim].min(axis=(1, 2))
    # By Kantorovich's condition, a larger eigenvalue keeps its sign on the way to the stationary point.
    doubt = error + np.sqrt(2 * slope * _CHANGE * largest / size)
    # A gated unit may trade its length for its output weight, which gives a zero that says nothing.
    can_trade = model.is_network and student.learn_outputs and model.activation.is_gated
    zeros = model.width if can_trade else 0
    is_kink = beside_kink(model, points, gradients, teacher_model(spec), hessians.teacher, hessians.scales)
    cases = {
        "kink": is_kink | (error > _UNSETTLED * largest),
        "unknown": np.isnan(error),
        "slope": slope > _STILL * largest * size,
        "saddle": eigenvalues[:, 0] < -doubt,
        "minimum": eigenvalues[:, zeros] > doubt,
    }
    return np.select(list(cases.values()), list(cases), "flat")
