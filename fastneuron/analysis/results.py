"""Rates and fates of whatever `fastneuron.load` gives: one run, or a sweep."""

from collections import defaultdict
from dataclasses import fields
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastneuron.analysis.fates import fates_of
from fastneuron.analysis.history import History
from fastneuron.analysis.measure import measure
from fastneuron.analysis.rate import Rate
from fastneuron.analysis.request import Request, Window
from fastneuron.errors import BadInput
from fastneuron.store import Result
from fastneuron.store.unstacking import cells_of, is_sweep
from fastneuron.sweep.folder import describe

if TYPE_CHECKING:
    import pandas
    import xarray

Results: TypeAlias = "Result | xarray.Dataset"


class Group(NamedTuple):
    """The runs of a sweep that differ in their seed alone."""

    coordinates: dict[str, Any]
    runs: list[History]

    def rate(self, request: Request) -> Rate:
        try:
            return measure(self.runs, request)
        except BadInput as error:
            if not self.coordinates:
                raise
            raise BadInput(f"in the cell {describe(self.coordinates)}: {error}") from None


def groups_of(results: Results) -> list[Group]:
    if not is_sweep(results):
        return [Group({}, [History(results)])]
    groups = defaultdict(list)
    for coordinates, run in cells_of(results.to_xarray() if isinstance(results, Result) else results):
        groups[tuple((key, value) for key, value in coordinates.items() if key != "seed")].append(
            History(run)
        )
    if not groups:
        raise BadInput("no cell of this sweep has a result yet; `fastneuron status` shows why")
    return [Group(dict(coordinates), runs) for coordinates, runs in groups.items()]


def fit_rate(
    results: Results, *, loss: str | None = None, window: Window | None = None, law: str | None = None
) -> Any:
    """The `Rate` of a run. For a sweep, a pandas table with a row for each cell, pooled over `seed`.

    loss:   "population", "test" or "train"; by default the first of these that was recorded
    window: (first step, last step) to fit, of which either may be None; by default found from the data
    law:    "power" or "exponential", to impose on that window
    """
    rates = rates_by_cell(results, Request(loss, window, law))
    return _table(rates) if is_sweep(results) else rates[0][1]


def rates_by_cell(results: Results, request: Request) -> list[tuple[dict[str, Any], Rate]]:
    return [(group.coordinates, group.rate(request)) for group in groups_of(results)]


def _table(rates: list[tuple[dict[str, Any], Rate]]) -> "pandas.DataFrame":
    import pandas

    columns = [*(field.name for field in fields(Rate)), "converged_share"]
    rows = [
        coordinates | {name: getattr(rate, name) for name in columns} | {"rate": rate}
        for coordinates, rate in rates
    ]
    numbers = dict.fromkeys(("exponent", "prefactor", "shift", "floor"), float)
    table = pandas.DataFrame(rows).astype(numbers)
    return table.set_index(keys) if (keys := list(rates[0][0])) else table


def start_fates(results: Results) -> NDArray[np.str_]:
    """The fate of each start of one run: converged, dead, collapsed, stalled, diverged or undecided."""
    if is_sweep(results):
        raise BadInput("start_fates takes one run; fastneuron.cells_of(sweep) yields those of a sweep")
    return fates_of(History(results))
