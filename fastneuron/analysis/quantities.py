"""What a run gives beside its loss: the errors of its parameters, and when it reaches a level."""

import numpy as np

from fastneuron.analysis.curves import Floats
from fastneuron.analysis.history import History
from fastneuron.analysis.units import unit_errors
from fastneuron.exceptions import BadInput
from fastneuron.spec.values import shown

ERRORS = {"phase": "phase", "angle": "weights", "norm": "weights", "bias": "bias"}  # with the array it needs


def error_names(run: History) -> list[str]:
    return [name for name, array in ERRORS.items() if array in run and "weights" in run and run.teacher_norm]


@np.errstate(over="ignore", invalid="ignore")  # a diverging start
def error_of(run: History, name: str, at: slice = slice(None)) -> Floats:
    """By start and step, for the starts `at`."""
    if not (names := error_names(run)):
        raise BadInput("errors need the weights of a student and of its teacher")
    if name not in names:
        raise BadInput(f"this result has no error of the {shown(name)}; choose {' or '.join(names)}")
    if not run.has_target:
        return unit_errors(run, at)[name]
    if name == "phase":
        return np.abs(run["phase"][at] - run.teacher_phase)
    if name == "bias":
        return np.linalg.norm(run.bias_miss(run["bias"][at]), axis=-1)
    teacher, weights = run["teacher_weights"], run["weights"][at]
    length = np.linalg.norm(teacher)
    # From the difference, which keeps its digits near the teacher.
    miss = weights - teacher
    along = miss @ teacher / length
    if name == "norm":
        return np.abs(2 * length * along + np.vecdot(miss, miss)) / (
            np.sqrt(np.vecdot(weights, weights)) + length
        )
    miss -= along[..., None] * (teacher / length)
    return np.arctan2(np.sqrt(np.vecdot(miss, miss)), length + along)


def errors_of(run: History) -> dict[str, Floats]:
    """All of them, by start and step. A network's units are matched to its teacher's only once."""
    names = error_names(run)

    def of_starts(some: slice) -> Floats:
        found = (
            {name: error_of(run, name, some) for name in names} if run.has_target else unit_errors(run, some)
        )
        return np.stack([found[name] for name in names], axis=-1)

    return dict(zip(names, np.moveaxis(run.by_blocks(of_starts), -1, 0), strict=True))


def first_steps_under(run: History, level: float, loss: str | None) -> Floats:
    under = run.loss(loss)[:] <= level
    return np.where(under.any(axis=1), run.steps[under.argmax(axis=1)], np.nan)
