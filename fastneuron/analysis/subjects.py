"""What a law is fitted to: a run's loss, one of its errors, or a user's own curve."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from fastneuron.analysis.curves import LossPair, RecordedCurves
from fastneuron.analysis.endings import Endings
from fastneuron.analysis.fates import Words, fates_of
from fastneuron.analysis.history import History
from fastneuron.analysis.quantities import error_of, usual_size
from fastneuron.analysis.request import Request
from fastneuron.analysis.run_arrays import plain_arrays
from fastneuron.arrays import Flags, Floats
from fastneuron.exceptions import BadInput
from fastneuron.spec.facts import ROUNDING, can_reach_zero
from fastneuron.store import Result

if TYPE_CHECKING:
    import xarray

_MISSED = 3  # A test loss this many times under the training loss has missed what is left of the error.
_SAME = 0.01  # Two losses that stay within this share of each other are one curve.


@dataclass(frozen=True)
class Subject:
    """One curve for each start of a run, with all that the fit must know about them."""

    name: str  # a loss's is "population", "test" or "train"
    run: History
    values: Callable[[slice], Floats]  # of these starts; an error is computed for a few at a time
    lowest: float  # A value at or under this is rounding.
    fates: Words
    wanted: Flags  # the starts whose laws make the rate
    pair: LossPair | None  # a loss and the training loss, whose difference shows the samples' error
    means: Callable[[slice], Floats] | None = None  # between rows; they stand in where the curve jitters

    @classmethod
    def of_run(cls, run: History, request: Request) -> Self:
        """The loss or the error that the request names.

        The converged starts are wanted; if there are none, those of the next best fate that can have a law.
        """
        name, fates = run.loss_name(request.loss), fates_of(run)
        # A user who has chosen the steps need not wait for starts to converge.
        usable = ("converged", "stalled") if request.window is None else ("converged", "undecided", "stalled")
        met = set(fates.tolist())
        wanted = fates == next((fate for fate in usable if fate in met), "converged")
        pair = sampling_pair(run, name)
        if (error := request.of) is None:
            values = run.loss(name).__getitem__
            return cls(name, run, values, run.rounding(name), fates, wanted, pair, run.means(name))
        error_of(run, error, slice(0))  # This refuses an error that the run lacks.
        lowest = ROUNDING * usual_size(run, error)
        return cls(error, run, lambda starts: error_of(run, error, starts), lowest, fates, wanted, pair)

    @classmethod
    def of_array(cls, array: "xarray.DataArray") -> Self:
        """A user's own curve. It is judged as a loss without a teacher, unless it comes from `errors`."""
        if "step" not in array.coords or not set(array.dims) <= {"repeat", "step"}:
            raise BadInput(
                f"a curve needs the coordinate `step`, and may have `repeat`; this has {array.dims}"
            )
        if array.dtype.kind not in "fiu" or (array < 0).any():
            raise BadInput("a curve must hold real numbers that are not negative")
        arrays = plain_arrays(array.astype(float).to_dataset(name="curve"))
        values = arrays["curve"]
        known = {name: arrays[name] for name in ("step", "repeat") if name in arrays}
        run = History(Result({}, known | {"train_loss": values}))
        fates = np.atleast_1d(arrays["fate"]).astype(str) if "fate" in arrays else fates_of(run)
        wanted = np.isin(fates, ["converged"] if "fate" in arrays else ["converged", "undecided"])
        if not wanted.any():
            wanted = fates == "stalled"
        pair = (arrays["loss"], arrays["sampled_loss"]) if {"loss", "sampled_loss"} <= set(arrays) else None
        lowest = ROUNDING * np.fmin.reduce(np.fmax.reduce(values, axis=1))
        name = str(array.name or "curve").removesuffix("_loss")
        return cls(name, run, values.__getitem__, lowest, fates, wanted, pair)

    @property
    def averaged(self) -> Flags:
        """For each start, whether its loss jitters, so that the means between rows stand in for it."""
        return self.run.endings.jitters & (self.means is not None)

    @property
    def is_exact(self) -> bool:
        """Whether nothing but too few samples can keep the loss from zero."""
        spec = self.run.spec
        return spec is not None and spec.uses_all_samples and can_reach_zero(spec)

    @property
    def middles(self) -> Floats:
        """The steps to which the means belong."""
        return self.run.steps_of_means

    @cached_property
    @np.errstate(all="ignore")  # zeros, and diverging starts
    def merged(self) -> Flags:
        """The wanted starts that repeat another's loss over the second half of the steps.

        Without data.reduced all starts see the same fresh batches, so they may forget their start and merge.
        """
        run, merged = self.run, np.zeros(len(self.fates), bool)
        if run.spec is not None and run.spec.data.mode == "fresh" and not run.spec.data.reduced:
            late = slice(int(np.searchsorted(run.steps, run.steps[-1] / 2)), None)
            rows = np.linspace(0, len(run.steps[late]) - 1, 8).astype(int)
            starts = np.flatnonzero(self.wanted & ~run.endings.vanished)
            logs = np.log(run.by_blocks(lambda some: run.loss()[some, late][:, rows])[starts])
            order = np.argsort(logs[:, -1])  # Merged starts are neighbours in this order.
            merged[starts[order[1:]]] = np.abs(np.diff(logs[order], axis=0)).max(axis=1) < _SAME
        return merged

    def to_fit(self, some: slice, chosen: Flags, rows: slice) -> tuple[RecordedCurves, Endings]:
        """The curves of the `chosen` ones among `some` starts over these rows, and how each whole curve ends.

        Rows that mean nothing are NaN.
        """
        run, values = self.run, self.values(some)[chosen]
        ends = self._endings(values, some, chosen)
        steps = run.steps[None].repeat(len(values), axis=0)
        if self.means is not None and (averaged := ends.jitters[:, None]).any():
            steps = np.where(averaged, self.middles, steps)
            values = np.where(averaged, self.means(some)[chosen], values)
        steps, values = steps[:, rows], values[:, rows]
        pair = self.pair and (self.pair[0][some][chosen, rows], self.pair[1][some][chosen, rows])

        # A curve that ends at rounding is over when it first gets there, so a later spike is no stage.
        is_rounding = values <= self.lowest
        unseen = is_rounding | (ends.vanished[:, None] & np.logical_or.accumulate(is_rounding, axis=1))
        if self.name == "test" and "train" in run.losses:
            missed = _missed_by_test_samples(values, run.loss("train")[some][chosen, rows], self.lowest)
            unseen |= missed
            ends = ends._replace(level=ends.level & ~missed[:, -1])
        return RecordedCurves(steps, np.where(unseen, np.nan, values), pair, run.has_batches), ends

    def _endings(self, values: Floats, some: slice, chosen: Flags) -> Endings:
        """How the curves `values` of those starts end. A diverged start has no level."""
        run = self.run
        if self.name == run.loss_name() and run.spec is not None:
            ends = run.endings.take(some.start + np.flatnonzero(chosen))
        else:
            means = None if self.means is None else self.means(some)[chosen]
            ends = Endings.of(run.steps, values, self.lowest, means)
        return ends._replace(level=ends.level & (self.fates[some][chosen] != "diverged"))


def _missed_by_test_samples(test: Floats, train: Floats, rounding: float) -> Flags:
    """Flags for the rows from which on a test loss lies mostly far under the training loss."""
    is_under = train > np.maximum(_MISSED * test, rounding)
    is_mostly_under = np.cumsum(is_under[:, ::-1] - 0.5, axis=1)[:, ::-1] > 1  # in the rows from there on
    return np.logical_or.accumulate(is_under & is_mostly_under, axis=1)


def sampling_pair(run: History, name: str) -> LossPair | None:
    """The two losses whose difference shows the samples' error, for a fit of the loss `name`.

    It is None if the run lacks one, or uses random batches, whose errors average out over the steps.
    """
    other = run.loss_name() if name == "train" else name
    if other == "train" or "train" not in run.losses or run.has_batches:
        return None
    return run.loss(other), run.loss("train")
