"""What a run gives beside its loss: the errors of its parameters, and when it reaches a level."""

import numpy as np

from fastneuron.analysis.history import History
from fastneuron.analysis.unit_arrays import as_complex, turned
from fastneuron.analysis.units import unit_errors
from fastneuron.arrays import Floats
from fastneuron.exceptions import BadInput
from fastneuron.spec.values import shown

ERRORS = ("phase", "parameter", "angle", "norm", "output", "bias")


def error_names(run: History) -> list[str]:
    return run.comparison.names


def usual_size(run: History, name: str) -> float:
    """The size of the numbers of which this error is a difference. Its rounding is a share of that."""
    assert run.teacher and run.teacher_norm
    if name == "output":
        return float(np.linalg.norm(run.teacher.outputs))
    if name == "norm" and run.comparison.trades_scale:
        return run.label_size
    return run.teacher_norm if name in ("norm", "bias") else 1


@np.errstate(over="ignore", invalid="ignore")  # a diverging start
def error_of(run: History, name: str, starts: slice = slice(None)) -> Floats:
    """The error of this name, by start and step. One that the run lacks is refused."""
    if not (names := run.comparison.names):
        raise BadInput(run.comparison.refusal)
    if name not in names:
        raise BadInput(f"this result has no error of the {shown(name)}; choose {' or '.join(names)}")
    return _neurons_error(run, name, starts) if run.has_two_neurons else unit_errors(run, starts)[name]


def _neurons_error(run: History, name: str, starts: slice) -> Floats:
    """A neuron's error from a teacher neuron. Unlike a network's, it ignores the inputs' scales."""
    assert run.teacher
    comparison = run.comparison
    if name in ("phase", "parameter"):
        return np.abs(run[name][starts] - comparison.targets[0])
    teacher, vectors = run["teacher_weights"], run["bias" if name == "bias" else "weights"][starts]
    if comparison.turns.order != 1:
        products = np.vecdot(as_complex(teacher), as_complex(run["weights"][starts]))
        vectors = turned(vectors, comparison.turns.best(products))
    if name == "bias":
        return np.linalg.norm((vectors - run.teacher.bias[0])[..., : comparison.bias_parts], axis=-1)
    length = np.linalg.norm(teacher)
    # The norm and the angle come from the difference, which keeps its digits near the teacher.
    miss = vectors - teacher
    along = miss @ teacher / length
    if name == "norm":
        gap_of_squares = 2 * length * along + np.vecdot(miss, miss)
        return np.abs(gap_of_squares) / (np.sqrt(np.vecdot(vectors, vectors)) + length)
    miss -= along[..., None] * (teacher / length)
    return np.arctan2(np.sqrt(np.vecdot(miss, miss)), length + along)


def errors_of(run: History) -> dict[str, Floats]:
    """All the errors that the run has, by start and step. A network's units are matched only once."""
    names = error_names(run)

    def of_starts(some: slice) -> Floats:
        if run.has_two_neurons:
            found = {name: error_of(run, name, some) for name in names}
        else:
            found = unit_errors(run, some)
        return np.stack([found[name] for name in names], axis=-1)

    return dict(zip(names, np.moveaxis(run.by_blocks(of_starts), -1, 0), strict=True))


def first_steps_under(run: History, level: float, loss: str | None) -> Floats:
    """For each start, the first recorded step with a loss at or under the level, or NaN."""
    under = run.loss(loss)[:] <= level
    return np.where(under.any(axis=1), run.steps[under.argmax(axis=1)], np.nan)
