"""What a run gives beside its loss: the errors of its parameters, and when it reaches a level."""

import numpy as np

from fastneuron.analysis.curves import Floats
from fastneuron.analysis.history import History
from fastneuron.analysis.unit_arrays import as_complex, turned
from fastneuron.analysis.units import unit_errors
from fastneuron.exceptions import BadInput
from fastneuron.spec.values import shown

ERRORS = ("phase", "parameter", "angle", "norm", "output", "bias")


def error_names(run: History) -> list[str]:
    return run.comparison.names


def usual_size(run: History, name: str) -> float:
    """That of the numbers of which this error is a difference. Its rounding is a share of that."""
    assert run.teacher and run.teacher_norm
    if name == "output":
        return float(np.linalg.norm(run.teacher.outputs))
    if name == "norm" and run.comparison.trades_scale:
        return run.label_size
    return run.teacher_norm if name in ("norm", "bias") else 1


@np.errstate(over="ignore", invalid="ignore")  # a diverging start
def error_of(run: History, name: str, at: slice = slice(None)) -> Floats:
    """By start and step, for the starts `at`."""
    if not (names := run.comparison.names):
        raise BadInput(run.comparison.refusal)
    if name not in names:
        raise BadInput(f"this result has no error of the {shown(name)}; choose {' or '.join(names)}")
    return _neurons_error(run, name, at) if run.has_two_neurons else unit_errors(run, at)[name]


def _neurons_error(run: History, name: str, at: slice) -> Floats:
    """Unlike a network's, it is of the weights as they are, whatever the inputs' scales."""
    assert run.teacher
    comparison = run.comparison
    if name in ("phase", "parameter"):
        return np.abs(run[name][at] - comparison.targets[0])
    teacher, vectors = run["teacher_weights"], run["bias" if name == "bias" else "weights"][at]
    if comparison.turns.order != 1:
        products = np.vecdot(as_complex(teacher), as_complex(run["weights"][at]))
        vectors = turned(vectors, comparison.turns.best(products))
    if name == "bias":
        return np.linalg.norm((vectors - run.teacher.bias[0])[..., : comparison.bias_parts], axis=-1)
    length = np.linalg.norm(teacher)
    # From the difference, which keeps its digits near the teacher.
    miss = vectors - teacher
    along = miss @ teacher / length
    if name == "norm":
        return np.abs(2 * length * along + np.vecdot(miss, miss)) / (
            np.sqrt(np.vecdot(vectors, vectors)) + length
        )
    miss -= along[..., None] * (teacher / length)
    return np.arctan2(np.sqrt(np.vecdot(miss, miss)), length + along)


def errors_of(run: History) -> dict[str, Floats]:
    """All of them, by start and step. A network's units are matched to its teacher's only once."""
    names = error_names(run)

    def of_starts(some: slice) -> Floats:
        found = (
            {name: error_of(run, name, some) for name in names}
            if run.has_two_neurons
            else unit_errors(run, some)
        )
        return np.stack([found[name] for name in names], axis=-1)

    return dict(zip(names, np.moveaxis(run.by_blocks(of_starts), -1, 0), strict=True))


def first_steps_under(run: History, level: float, loss: str | None) -> Floats:
    under = run.loss(loss)[:] <= level
    return np.where(under.any(axis=1), run.steps[under.argmax(axis=1)], np.nan)
