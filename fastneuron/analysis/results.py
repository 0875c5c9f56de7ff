"""The public fits, of a run or a sweep: a rate, a table of starts, and a table of stages."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import fields
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from fastneuron.analysis.averaging import with_intervals
from fastneuron.analysis.causes import Causes, causes_of
from fastneuron.analysis.fitting import Fitted, fit_each
from fastneuron.analysis.pooling import Tally, rate_of
from fastneuron.analysis.rate import Rate, curve_name
from fastneuron.analysis.records import Stages
from fastneuron.analysis.request import FitWindow, Request
from fastneuron.analysis.sources import Coordinates, Results, holds_sweep, subjects_of, without_seed
from fastneuron.analysis.starts import REMARKS
from fastneuron.analysis.subjects import Subject

if TYPE_CHECKING:
    import pandas

Subjects: TypeAlias = Iterable[tuple[Coordinates, Subject]]
ColumnsByName: TypeAlias = dict[str, Any]


def rates_of(subjects: Subjects, request: Request) -> list[tuple[Coordinates, Rate]]:
    """The rate of each cell, pooled over seed. A single run is one cell without coordinates."""
    tallies, causes, names = defaultdict(list), defaultdict[Any, Causes](Counter), {}

    def keyed() -> Iterator[tuple[Any, Subject]]:
        """Each subject with its cell, less the seed. Its notes are taken now, as the fit keeps no run."""
        for coordinates, subject in subjects:
            key = tuple(without_seed(coordinates).items())
            causes[key] += causes_of(subject)
            names[key] = subject.name
            yield key, subject

    for key, run in fit_each(keyed(), request):
        tallies[key].append(Tally.of(run))
    return [(dict(key), rate_of(own, names[key], causes[key], request)) for key, own in tallies.items()]


def rate_and_laws(subject: Subject, request: Request) -> tuple[Rate, Stages]:
    """The rate of one run, and the law of each of its starts."""
    ((_, run),) = fit_each([(None, subject)], request)
    return rate_of([Tally.of(run)], subject.name, causes_of(subject), request), run.laws


def start_columns(subjects: Subjects, request: Request) -> Iterator[tuple[Coordinates, ColumnsByName]]:
    """The table of each run's starts."""
    for coordinates, run in fit_each(subjects, request):
        dead_units = np.where(run.units, run.dead_units, np.nan)
        own = {"reached_half_pi": run.reached_half_pi, "dead_units": dead_units}
        yield coordinates, _columns(run, run.laws, labels={}, others=own)


def stage_columns(subjects: Subjects, request: Request) -> Iterator[tuple[Coordinates, ColumnsByName]]:
    """The table of the stages of each run's starts, whatever their fates."""
    for coordinates, run in fit_each(subjects, request, failed_too=True):
        stages = run.stages.copy()
        starts = stages["start"]
        is_law = stages["first"] == run.laws["first"][starts]
        stages[is_law] = run.laws[starts[is_law]]
        numbers = np.arange(len(stages)) - np.searchsorted(starts, starts)  # from 0 within each start
        yield coordinates, _columns(run, stages, labels={"stage": numbers}, others={"is_law": is_law})


def _columns(run: Fitted, stages: Stages, labels: ColumnsByName, others: ColumnsByName) -> ColumnsByName:
    """The columns that the tables share, with `labels` after the start's number and `others` near the end."""
    exponent, prefactor, floor = with_intervals(stages)
    texts = {remark: text.format(curve_name(run.name)) for remark, text in REMARKS.items()}
    return {
        "repeat": run.repeats[stages["start"]],
        **labels,
        "fate": run.fates[stages["start"]],
        "law": stages["law"],
        **dict(zip(("exponent", "low", "high"), exponent, strict=True)),
        **dict(zip(("prefactor", "prefactor_low", "prefactor_high"), prefactor, strict=True)),
        "log_prefactor": stages["log_prefactor"],
        "shift": stages["shift"],
        "first": np.floor(stages["first"]),
        **{name: np.ceil(stages[name]) for name in ("last", "end")},
        **dict(zip(("floor", "floor_low", "floor_high"), floor, strict=True)),
        **others,
        "remark": np.array([texts[remark] for remark in stages["remark"].tolist()], object),
    }


def fit_rate(
    results: Results,
    *,
    loss: str | None = None,
    window: FitWindow | None = None,
    law: str | None = None,
    exponent: float | None = None,
    of: str | None = None,
) -> Any:
    """Find the law by which the loss falls, and return it as a `Rate`.

    Each converged start is fitted by itself, on a range found from its curve, and the starts are then pooled.
    A sweep gives a pandas table, with a row for each cell, pooled over `seed`. Its columns are the fields of
    a `Rate`, and the column `rate` holds the Rate itself.

    results:  a path, which is read a part at a time; what `load` gives; or a positive DataArray over `step`
    loss:     "population", "test" or "train"; by default the first of these that was recorded
    window:   (first step, last step) to fit as it is, of which either may be None
    law:      "power" or "exponential", to impose on that fit window
    exponent: a negative number to hold the exponent at, to measure the prefactor
    of:       the name of one of the `errors`, such as "angle", to fit in place of the loss

    `fit_starts` and `fit_stages` show what the rate was pooled from. An example:

        rate = fit_rate("complex-learns-real.h5")
        print(rate.law, rate.exponent, rate.interval)
    """
    request = Request(loss, window, law, exponent, of)
    rates = rates_of(subjects_of(results, request), request)
    return _table(rates) if holds_sweep(results) else rates[0][1]


def _table(rates: list[tuple[Coordinates, Rate]]) -> "pandas.DataFrame":
    """The table of a sweep's rates, indexed by the swept keys."""
    import pandas

    columns = [*(field.name for field in fields(Rate)), "converged_share"]
    rows = [
        coordinates | {name: getattr(rate, name) for name in columns} | {"rate": rate}
        for coordinates, rate in rates
    ]
    numbers = dict.fromkeys(("exponent", "prefactor", "log_prefactor", "shift", "floor", "end"), float)
    table = pandas.DataFrame(rows).astype(numbers)
    return table.set_index(keys) if (keys := list(rates[0][0])) else table


def fit_starts(
    results: Results,
    *,
    loss: str | None = None,
    window: FitWindow | None = None,
    law: str | None = None,
    exponent: float | None = None,
    of: str | None = None,
) -> "pandas.DataFrame":
    """A pandas table with each start's fate and its own law. The arguments are those of `fit_rate`.

    The index is any swept keys and `repeat`. A number that a start lacks is NaN. The columns are:

    fate, law:            as `start_fates` gives it; "power", "exponential", "plateau" or "undetermined"
    exponent, low, high:  the exponent and the ends of its 95% interval
    prefactor, floor:     likewise, with `_low` and `_high`; a plateau's level is its `floor`
    log_prefactor, shift: as in a `Rate`
    first, last, end:     the steps that were fitted, and the step at which the curve leaves the law
    reached_half_pi:      whether a phase was ever π/2
    dead_units:           how many of a network's units ended silent
    remark:               what follows the law, or why there is none
    """
    request = Request(loss, window, law, exponent, of)
    return _frame(start_columns(subjects_of(results, request), request), ["repeat"])


def fit_stages(
    results: Results,
    *,
    loss: str | None = None,
    window: FitWindow | None = None,
    law: str | None = None,
    exponent: float | None = None,
    of: str | None = None,
) -> "pandas.DataFrame":
    """A pandas table of the stages of every start, whatever its fate. The arguments are those of `fit_rate`.

    A stage is a stretch of the curve that follows one law, such as a fall, a rest on a saddle, and another
    fall. The index is any swept keys, `repeat` and `stage`. The columns are those of `fit_starts`, without
    `reached_half_pi` and `dead_units`, and `is_law` marks the stage that is the start's law.
    """
    request = Request(loss, window, law, exponent, of)
    return _frame(stage_columns(subjects_of(results, request), request), ["repeat", "stage"])


def _frame(runs: Iterable[tuple[Coordinates, ColumnsByName]], index: list[str]) -> "pandas.DataFrame":
    """Join the runs' columns into one table, indexed by the swept keys and then by `index`."""
    import pandas

    coordinates: Coordinates = {}
    columns = defaultdict(list)
    for coordinates, own in runs:
        labels = {key: np.repeat([value], len(own["law"])) for key, value in coordinates.items()}
        for name, values in (labels | own).items():
            columns[name].append(values)
    table = pandas.DataFrame({name: np.concatenate(parts) for name, parts in columns.items()})
    return table.set_index([*coordinates, *index])
