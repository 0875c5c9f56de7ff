"""Rates, fates and errors of whatever `fastneuron.load` gives: one run, or a sweep."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from fastneuron.analysis.causes import Causes, causes_of
from fastneuron.analysis.fates import Words, fates_of
from fastneuron.analysis.fitting import fit_each
from fastneuron.analysis.history import History
from fastneuron.analysis.pooling import Tally, intervals, rate_of
from fastneuron.analysis.quantities import error_names, error_of, first_steps_under
from fastneuron.analysis.rate import Rate, curve_name
from fastneuron.analysis.request import Request, Window
from fastneuron.analysis.sources import Coordinates, Results, Run, holds_sweep, subjects_of, without_seed
from fastneuron.analysis.starts import REMARKS, Starts
from fastneuron.analysis.subjects import Subject, sampling_pair
from fastneuron.analysis.units import unit_errors
from fastneuron.exceptions import BadInput
from fastneuron.spec.values import shown
from fastneuron.store.unstacking import is_sweep

if TYPE_CHECKING:
    import pandas
    import xarray

Subjects: TypeAlias = Iterable[tuple[Coordinates, Subject]]


def rates_of(subjects: Subjects, request: Request) -> list[tuple[Coordinates, Rate]]:
    """Of each cell, pooled over seed."""
    tallies, causes, names = defaultdict(list), defaultdict[Any, Causes](Counter), {}

    def keyed() -> Iterator[tuple[Any, Subject]]:
        for coordinates, subject in subjects:
            key = tuple(without_seed(coordinates).items())
            causes[key] += causes_of(subject.run, subject.fates)
            names[key] = subject.name
            yield key, subject

    for key, starts in fit_each(keyed(), request):
        tallies[key].append(Tally.of(starts))
    any_range = request.window is not None
    return [(dict(key), rate_of(own, names[key], causes[key], any_range)) for key, own in tallies.items()]


def rate_and_starts(subject: Subject, request: Request) -> tuple[Rate, Starts]:
    ((_, starts),) = fit_each([(None, subject)], request)
    causes = causes_of(subject.run, subject.fates)
    return rate_of([Tally.of(starts)], subject.name, causes, request.window is not None), starts


def start_columns(subjects: Subjects, request: Request) -> Iterator[tuple[Coordinates, dict[str, Any]]]:
    """The table of each run's starts, by column."""
    labelled = (
        ((coordinates, subject.name, subject.run.repeats), subject) for coordinates, subject in subjects
    )
    for (coordinates, name, repeats), starts in fit_each(labelled, request):
        numbers = ("exponent", "low", "high", "prefactor", "prefactor_low", "prefactor_high")
        texts = {remark: text.format(curve_name(name)) for remark, text in REMARKS.items()}
        yield (
            coordinates,
            {
                "repeat": repeats,
                **{name: starts[name] for name in ("fate", "law")},
                **dict(zip(numbers, intervals(starts), strict=True)),
                **{
                    name: starts[name]
                    for name in ("shift", "first", "last", "end", "floor", "reached_half_pi")
                },
                "dead_units": np.where(starts["units"], starts["dead_units"], np.nan),
                "remark": np.array([texts[remark] for remark in starts["remark"].tolist()], object),
            },
        )


def fit_rate(
    results: Results,
    *,
    loss: str | None = None,
    window: Window | None = None,
    law: str | None = None,
    exponent: float | None = None,
    of: str | None = None,
) -> Any:
    """The `Rate` of a run, or of any positive DataArray over `step`. For a sweep, a pandas table with a
    row for each cell, pooled over `seed`. Given a path, it reads only a part at a time.

    loss:     "population", "test" or "train"; by default the first of these that was recorded
    window:   (first step, last step) to fit, of which either may be None; by default found from the data
    law:      "power" or "exponential", to impose on that window
    exponent: hold it, to measure the prefactor
    of:       "phase", "angle", "norm" or "bias": fit that error in place of the loss
    """
    request = Request(loss, window, law, exponent, of)
    rates = rates_of(subjects_of(results, request), request)
    return _table(rates) if holds_sweep(results) else rates[0][1]


def _table(rates: list[tuple[Coordinates, Rate]]) -> "pandas.DataFrame":
    import pandas

    columns = [*(field.name for field in fields(Rate)), "converged_share"]
    rows = [
        coordinates | {name: getattr(rate, name) for name in columns} | {"rate": rate}
        for coordinates, rate in rates
    ]
    numbers = dict.fromkeys(("exponent", "prefactor", "shift", "floor", "end"), float)
    table = pandas.DataFrame(rows).astype(numbers)
    return table.set_index(keys) if (keys := list(rates[0][0])) else table


def fit_starts(
    results: Results,
    *,
    loss: str | None = None,
    window: Window | None = None,
    law: str | None = None,
    exponent: float | None = None,
    of: str | None = None,
) -> "pandas.DataFrame":
    """A row for each start, with its fate and its own law. The arguments are those of `fit_rate`."""
    import pandas

    request = Request(loss, window, law, exponent, of)
    keys: list[str] = []
    columns = defaultdict(list)
    for coordinates, own in start_columns(subjects_of(results, request), request):
        keys = [*coordinates, "repeat"]
        for name, values in (
            {key: [value] * len(own["law"]) for key, value in coordinates.items()} | own
        ).items():
            columns[name].append(values)
    return pandas.DataFrame({name: np.concatenate(parts) for name, parts in columns.items()}).set_index(keys)


def _one_run(results: Run, caller: Callable[..., Any]) -> History:
    if is_sweep(results):
        raise BadInput(f"{caller.__name__} takes one run; fastneuron.cells_of(sweep) yields those of a sweep")
    return History(results)


def start_fates(results: Run) -> Words:
    """The fate of each start of one run: converged, dead, collapsed, stalled, diverged or undecided."""
    return fates_of(_one_run(results, start_fates))


def errors(results: Run) -> "xarray.Dataset":
    """How far each start of one run is from its teacher: `phase`, `angle`, `norm` and `bias`, by step.

    A network's are means over its units, weighted by their size; `unit_angle` and the like have each unit's.
    Its coordinates tell `fit_rate` which starts converged, and how large the samples' error is.
    """
    import xarray

    run, axes = _one_run(results, errors), ("repeat", "step")
    coordinates = {"repeat": run.repeats, "step": run["step"], "fate": ("repeat", fates_of(run))}
    if pair := sampling_pair(run, run.loss_name()):
        coordinates |= {"loss": (axes, pair[0]), "sampled_loss": (axes, pair[1])}
    if run.is_network and error_names(run):
        found = unit_errors(run, slice(None))
    else:
        found = {name: error_of(run, name) for name in error_names(run) or [""]}
    return xarray.Dataset(
        {name: ((*axes, "unit")[: error.ndim], error) for name, error in found.items()}, coordinates
    )


def hitting_times(results: Run, level: float, *, loss: str | None = None) -> "xarray.DataArray":
    """The first recorded step at which each start's loss is at most `level`; NaN if there is none."""
    import xarray

    if not (isinstance(level, Real) and 0 < level < math.inf):
        raise BadInput(f"the level must be a positive number, not {shown(level)}")
    run = _one_run(results, hitting_times)
    return xarray.DataArray(first_steps_under(run, level, loss), {"repeat": run.repeats}, name="hitting_time")
