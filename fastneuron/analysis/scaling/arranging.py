"""The runs of a sweep as series: one for each setting of the other keys, with a cell for each value of one.

Only seeds are pooled. What the runs of a series share decides which of their values are independent.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastneuron.analysis.scaling.measures import MeasuredRun
from fastneuron.analysis.sources import Coordinates, without_seed
from fastneuron.arrays import Integers
from fastneuron.exceptions import BadInput
from fastneuron.spec import KEYS, Spec
from fastneuron.spec.values import shown

SweptLabels = dict[str, NDArray[Any]]  # by swept key


class PooledCell(NamedTuple):
    """The runs that differ in their seed alone."""

    label: Any  # the key's value as the sweep has it
    x: float  # that as a positive number, or NaN
    runs: list[MeasuredRun]
    lacking: int  # how many of its runs are unfinished or have no result


class CellSeries(NamedTuple):
    """The cells to which one law is fitted."""

    setting: Coordinates  # the labels of the other swept keys, which these cells share
    cells: list[PooledCell]  # in the order of `x`


def check_key(against: Any, labels: SweptLabels) -> None:
    """Refuse, before any result is read, a key that cannot vary in this sweep."""
    others = " or ".join(key for key, own in labels.items() if key not in ("seed", "case") and own.size > 1)
    if not isinstance(against, str) or against not in KEYS or against == "seed":
        choice = others or "a key that the cases set"
        raise BadInput(f"a scaling law cannot be fitted against {shown(against)}; choose {choice}")


def series_of(runs: list[MeasuredRun], labels: SweptLabels, against: str) -> list[CellSeries]:
    """Sort the runs into a series for each setting of the other keys. A cell may have no runs yet."""
    lists = {key: list(dict.fromkeys(np.ravel(own).tolist())) for key, own in labels.items()}
    seeds = len(lists.pop("seed", [0]))
    dimension, values = _values_of(against, runs, lists)
    if len({x for value in values.values() if (x := _positive(value)) > 0}) < 2:
        raise BadInput(f"a power law needs two positive values of {against}, and this sweep has fewer")
    others = {key: own for key, own in lists.items() if key != dimension and len(own) > 1}
    by_cell = defaultdict(list)
    for run in runs:
        by_cell[tuple(run.coordinates[key] for key in (*others, dimension))].append(run)
    # Labels that are no positive numbers come first.
    ordered = sorted(values, key=lambda label: np.fmax(_positive(values[label]), 0))
    series = []
    for setting in itertools.product(*others.values()):
        cells = []
        for label in ordered:
            own = by_cell[*setting, label]
            lacking = seeds - sum(run.is_done for run in own)
            cells.append(PooledCell(values[label], _positive(values[label]), own, lacking))
        series.append(CellSeries(dict(zip(others, setting, strict=True)), cells))
    return series


def _values_of(
    against: str, runs: list[MeasuredRun], lists: dict[str, list[Any]]
) -> tuple[str, dict[Any, Any]]:
    """The dimension along which the key varies, and the key's value at each of its labels.

    A key that is no dimension may follow one, as when the cases set it. Then the specs give its values.
    """
    if against in lists:
        return against, {label: label for label in lists[against]}
    known = [(without_seed(run.coordinates), run.spec.value(against)) for run in runs if run.spec]
    if len({value for _, value in known}) < 2:
        swept = " or ".join(key for key, own in lists.items() if key != "case" and len(own) > 1)
        raise BadInput(f"{against} is the same in all cells of this sweep" + (swept and f"; choose {swept}"))
    for dimension, labels in lists.items():
        pairs = {(at[dimension], value) for at, value in known}
        if len(pairs) == len(values := dict(pairs)) == len(set(values.values())):  # They match one to one.
            return dimension, {label: values.get(label, f"{dimension}={label}") for label in labels}
    raise BadInput(
        f"no one dimension of this sweep has a label for each value of {against}, and cells that differ "
        "in other ways are never pooled; in Python, select the cells of one series with .sel"
    )


def _positive(label: Any) -> float:
    """A label as a positive number, or NaN. A list such as ["none", 20] labels its numbers with text."""
    try:
        number = math.nan if isinstance(label, bool) else float(label)
    except (TypeError, ValueError):
        return math.nan
    return number if 0 < number < math.inf else math.nan


def varying_keys(cells: Iterable[PooledCell], against: str) -> tuple[str, ...]:
    """The other keys whose values differ between these cells, as a default step may."""
    settings = [spec.settings() for cell in cells if (spec := cell.runs[0].spec)]
    keys = (key for key in KEYS if key not in (against, "seed"))
    return tuple(key for key in keys if any(own.get(key) != settings[0].get(key) for own in settings))


class IndependentDraws(NamedTuple):
    """The independent pieces of a series, which are what is resampled."""

    kind: str  # "seeds" or "starts"
    total: int
    numbers: list[Integers]  # for each cell, the draw of each of its values
    on_one_teacher: bool  # whether they are starts that share a teacher which another seed would change


def draws_of(cells: list[PooledCell]) -> IndependentDraws:
    """Choose the independent draws of these cells.

    They are the starts where those share no random samples, and no teacher that differs between seeds.
    Otherwise they are the seeds.
    """
    runs = [run for cell in cells for run in cell.runs]
    seeds = {seed: n for n, seed in enumerate(dict.fromkeys(run.coordinates.get("seed") for run in runs))}
    specs = [cell.runs[0].spec for cell in cells if cell.runs]
    is_one_problem = all(spec and _poses_one_problem(spec) for spec in specs)
    by_start = (
        all(run.repeats is not None for run in runs)
        and all(spec and not _shares_random_samples(spec) for spec in specs)
        and (len(seeds) == 1 or is_one_problem)
    )

    def own_draws(run: MeasuredRun) -> Integers:
        """For each of a run's values, a number that only the values of the same draw share."""
        repeats = run.repeats if by_start and run.repeats is not None else np.zeros(len(run.failed), int)
        return repeats * len(seeds) + seeds[run.coordinates.get("seed")]

    each = [np.concatenate([np.empty(0, int), *map(own_draws, cell.runs)]) for cell in cells]
    distinct = np.unique(np.concatenate(each))
    numbers = [np.searchsorted(distinct, own) for own in each]
    return IndependentDraws(
        kind="starts" if by_start else "seeds",
        total=len(distinct),
        numbers=numbers,
        on_one_teacher=by_start and not is_one_problem,
    )


def _shares_random_samples(spec: Spec) -> bool:
    """Whether a run's starts share random samples. Reduced starts share only held-out ones."""
    data = spec.data
    return bool(data.test_samples) if data.reduced else not (data.mode == "population" or data.file)


def _poses_one_problem(spec: Spec) -> bool:
    """Whether a seed's teacher is the same as another's, or only rotated, as are the random starts."""
    teacher = spec.teacher
    has_given_starts = spec.student.weights or spec.student.origin
    has_random_bias = teacher and teacher.bias is True and not teacher.biases
    if has_given_starts or has_random_bias:
        return False
    if teacher is None or teacher.weights is not None:
        return True
    return teacher.kind != "network" and not spec.data.scales
