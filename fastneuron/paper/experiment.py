"""The results of one preset, and the few questions that the report asks of them."""

import tomllib
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas
import xarray
from matplotlib.axes import Axes
from numpy.typing import NDArray

import fastneuron as fn
from fastneuron.paper.claims import Floats
from fastneuron.plots import draw_rate


class Experiment:
    """A preset's sweep, or a selection of its cells."""

    def __init__(self, results: xarray.Dataset) -> None:
        self.results = results

    def at(self, key: str, value: Any) -> "Experiment":
        return Experiment(self.results.sel({key: value}))

    def case(self, name: str) -> "Experiment":
        return self.at("case", name)

    def along(self, key: str) -> Iterator[tuple[Any, "Experiment"]]:
        """Each value of a swept key, with the cells that have it."""
        return ((value, self.at(key, value)) for value in self.results[key].values.tolist())

    @cached_property
    def runs(self) -> list[xarray.Dataset]:
        return [run for _, run in fn.cells_of(self.results)]

    def setting(self, key: str) -> Any:
        """The value of a dotted key in the first selected run."""
        table, name = key.split(".")
        return tomllib.loads(self.runs[0].attrs["spec"])[table][name]

    @cached_property
    def starts(self) -> pandas.DataFrame:
        return fn.fit_starts(self.results)

    @cached_property
    def rate(self) -> fn.Rate:
        """The rate of the one cell that is selected, pooled over its seeds."""
        (rate,) = fn.fit_rate(self.results)["rate"]
        return rate

    @cached_property
    def fates(self) -> NDArray[np.str_]:
        """The fate of each start of all selected runs."""
        return np.concatenate([fn.start_fates(run) for run in self.runs])

    def last(self, name: str, *fates: str) -> Floats:
        """A variable at the last step, for the starts of all runs that have these fates, or any."""
        values = np.concatenate([run[name].values[:, -1] for run in self.runs])
        return values[np.isin(self.fates, fates)] if fates else values

    def draw(self, axes: Axes, **line: Any) -> fn.Rate:
        """Draw the selected cell's loss. The rate that this fits is kept, so that it is fitted once."""
        self.rate = draw_rate(axes, self.results, **line)
        return self.rate
