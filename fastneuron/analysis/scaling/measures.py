"""The quantities that may scale, for each start of each run.

A start's value is often known only in part: it may never reach a level, or show no floor yet. So every start
has bounds, which may be 0 and infinity, and no start is left out.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from fastneuron.analysis.fates import Words, fates_of
from fastneuron.analysis.fitting import fit_each
from fastneuron.analysis.history import History
from fastneuron.analysis.laws import OF_FLOOR
from fastneuron.analysis.records import margins_of
from fastneuron.analysis.request import Request, checked_level
from fastneuron.analysis.sources import Coordinates, Results, of_each_run, subjects_of
from fastneuron.analysis.subjects import Subject
from fastneuron.arrays import Flags, Floats, Integers
from fastneuron.exceptions import BadInput
from fastneuron.spec import Spec
from fastneuron.spec.values import shown
from fastneuron.store.layout import RUNNING
from fastneuron.sweep.folder import coordinates_text

if TYPE_CHECKING:
    import xarray


class MeasuredRun(NamedTuple):
    """The quantity in one run."""

    coordinates: Coordinates
    spec: Spec | None
    repeats: Integers | None  # None where one value stands for the whole run
    bounds: Floats  # The rows are each start's lower bound, its value and its upper bound; NaN is no value.
    failed: Flags  # These starts are dead, collapsed, stalled or diverged.
    is_done: bool
    loss: str | None  # the name of the loss that was measured

    @classmethod
    def of(cls, at: Coordinates, run: History, bounds: Floats, fates: Words, loss: str | None) -> Self:
        is_done = "outcome" not in run or not np.any(run["outcome"] == RUNNING)
        failed = ~np.isin(fates, ("converged", "undecided"))
        return cls(at, run.spec, run.repeats, bounds, failed, is_done, loss)


class Measure(ABC):
    """A quantity, with the words that explain why its quantile may be unknown."""

    name: str
    level: float | None = None
    # These complete "so many starts ...", for starts without a value, a lower bound, or an upper bound.
    censored: str
    too_low: str
    too_high = "diverged"
    remedy_if_low = remedy_if_high = ""  # advice for a quantile that falls among such starts

    @abstractmethod
    def runs(self, sweep: Results) -> Iterator[MeasuredRun]:
        """Measure each cell that has a result."""

    def swept(self, labels: dict[str, Any]) -> dict[str, Any]:
        """Those of a sweep's labels for which there are values."""
        return labels


def measure_of(of: Any, level: Any, loss: str | None) -> Measure:
    """The measure that the arguments of `fit_scaling` ask for."""
    is_name = isinstance(of, str)
    if not (of in ("last_loss", "floor", "hitting_time") if is_name else hasattr(of, "to_dataset")):
        raise BadInput(f"choose last_loss, floor or hitting_time to fit, or a DataArray, not {shown(of)}")
    if is_name and of == "hitting_time":
        if level is None:
            raise BadInput("a hitting time needs a level: the loss that the starts are to reach")
        return HittingTime(checked_level(level), loss)
    if level is not None:
        raise BadInput("only a hitting time has a level")
    if is_name:
        return Floor(loss) if of == "floor" else LastLoss(loss)
    if loss is not None:
        raise BadInput("values of your own have no loss to choose")
    return OwnValues(of)


def _bounds(low: Any, value: Any, high: Any) -> Floats:
    """Stack the three as the rows of `MeasuredRun.bounds`."""
    return np.array(np.broadcast_arrays(low, value, high), float)


class _OfLoss(Measure):
    """A quantity that is read off one of the losses."""

    def __init__(self, loss: str | None) -> None:
        self.loss = loss

    def runs(self, sweep: Results) -> Iterator[MeasuredRun]:
        def of_run(run: History) -> MeasuredRun:
            name, fates = run.loss_name(self.loss), fates_of(run)
            return MeasuredRun.of({}, run, self.bounds(run, name, fates), fates, name)

        return (one._replace(coordinates=at) for at, one in of_each_run(sweep, of_run))

    @abstractmethod
    def bounds(self, run: History, loss: str, fates: Words) -> Floats:
        """The `MeasuredRun.bounds` of one run, by the loss of this name."""


class LastLoss(_OfLoss):
    """The loss at the last step."""

    name = "last_loss"
    censored = "end at rounding or are unfinished"
    too_low = "end at rounding"
    remedy_if_low = "fit the hitting time of a level instead"

    def bounds(self, run: History, loss: str, fates: Words) -> Floats:
        last = run.by_blocks(lambda some: run.loss(loss)[some][:, -1].copy())
        rounding = run.rounding(loss)
        last = np.where(fates == "diverged", np.inf, last)
        bounds = np.where(last <= rounding, _bounds(0, np.nan, rounding)[:, None], last)
        return np.where(np.isnan(last), _bounds(0, np.nan, np.inf)[:, None], bounds)


class HittingTime(_OfLoss):
    """The step at which the loss first falls to a level."""

    name = "hitting_time"
    censored = "have not reached the level"
    too_low = "begin under the level"
    too_high = "never reach the level"
    remedy_if_low = "choose a lower level"
    remedy_if_high = "run longer, or choose a higher level"
    level: float

    def __init__(self, level: float, loss: str | None) -> None:
        super().__init__(loss)
        self.level = level

    def bounds(self, run: History, loss: str, fates: Words) -> Floats:
        bounds = run.by_blocks(lambda some: crossings(run.steps, run.loss(loss)[some], self.level).T).T
        bounds[0, np.isnan(bounds[1]) & (fates == "diverged")] = np.inf
        return bounds


@np.errstate(all="ignore")  # Losses may be zero, level or infinite.
def crossings(steps: Floats, losses: Floats, level: float) -> Floats:
    """The bounds of the time at which each of `losses[start, row]` first falls to the level.

    The value interpolates ln(loss) between the rows on either side. A curve that bends one way crosses
    between that chord and the extensions of the chords before and after it, so these give the bounds.
    """
    starts, is_under = np.arange(len(losses)), losses <= level
    # These are the two rows before each crossing and the two after it.
    rows = np.clip(is_under.argmax(axis=1) + np.arange(-2, 2)[:, None], 0, len(steps) - 1)
    times, heights = steps[rows], np.log(np.maximum(losses[starts, rows], 0) / level)
    slopes = np.diff(heights, axis=0) / np.diff(times, axis=0)
    # These are the times at which the three chords, extended, meet the level.
    chords = np.where(np.isfinite(slopes) & (slopes < 0), times[:-1] - heights[:-1] / slopes, np.nan)
    before, after = times[1:3]
    value = np.where(np.isnan(chords[1]), (before + after) / 2, chords[1])
    low, high = np.fmax(chords.min(axis=0), before), np.fmin(chords.max(axis=0), after)
    # Nothing lies between two successive steps. A start that begins under the level got there by then.
    found = np.where(after - before == 1, value, _bounds(np.where(after > before, low, 0), value, high))
    last_step = steps[np.maximum((~np.isnan(losses) * np.arange(len(steps))).max(axis=1), 0)]
    return np.where(is_under.any(axis=1), found, _bounds(last_step, np.nan, np.inf))


class Floor(Measure):
    """The floor or the plateau that the rate's fit finds, or else the level at which a start ends."""

    name = "floor"
    censored = too_low = "show no floor"
    remedy_if_low = "if they are still falling, run longer"

    def __init__(self, loss: str | None) -> None:
        self.request = Request(loss)

    def runs(self, sweep: Results) -> Iterator[MeasuredRun]:
        subjects = ((self._by_ending(at, one), one) for at, one in subjects_of(sweep, self.request))
        for (measured, jitters), fitted in fit_each(subjects, self.request):
            floor, laws = fitted.laws["floor"], fitted.laws
            margin = np.where(jitters, laws["systematic"][:, OF_FLOOR], margins_of(laws)[OF_FLOOR])
            yield measured._replace(bounds=np.where(floor > 0, _within(floor, margin), measured.bounds))

    @staticmethod
    def _by_ending(at: Coordinates, subject: Subject) -> tuple[MeasuredRun, Flags]:
        """A run measured by where its starts end, without a fit, and flags for the starts that jitter.

        A jitter's level gets no margin, since resampling covers its error.
        """
        run, name = subject.run, subject.name
        ends = run.endings if name == run.loss_name() else run.endings_of(name)
        level = _within(ends.value, np.where(ends.jitters, 0, ends.margin))
        highest = np.where(np.isnan(ends.value), np.inf, np.maximum(ends.value, subject.lowest))
        bounds = np.where(ends.level, level, _bounds(0, np.nan, highest))
        bounds[:, subject.fates == "diverged"] = np.inf
        return MeasuredRun.of(at, run, bounds, subject.fates, name), ends.jitters


@np.errstate(over="ignore", invalid="ignore")  # A diverged start may have any value and margin.
def _within(value: Floats, margin: Floats) -> Floats:
    """The bounds of values whose logarithms have these margins."""
    return value * np.exp(np.multiply.outer([-1, 0, 1], margin))


class OwnValues(Measure):
    """A user's array over the swept keys, and perhaps over `repeat`. NaN is a value that is not known."""

    censored = "are NaN"
    too_low = "are 0 or NaN"
    too_high = "are infinite or NaN"
    remedy_if_low = 'if NaN stands for "never", use .fillna(numpy.inf)'

    def __init__(self, array: "xarray.DataArray") -> None:
        if array.dtype.kind not in "fiu" or (array < 0).any():
            raise BadInput("the values to fit must be real numbers that are not negative")
        self.array, self.name = array, str(array.name or "value")

    def swept(self, labels: dict[str, Any]) -> dict[str, Any]:
        """Check the array's labels against the sweep's, and return those that it has."""
        array = self.array
        if odd := [str(axis) for axis in array.dims if axis not in (*labels, "repeat")]:
            raise BadInput(f"the values have the dimension {odd[0]}; select from it or reduce it first")
        if bare := [str(axis) for axis in array.dims if axis not in array.coords]:
            raise BadInput(f"the values need the labels of {bare[0]} as a coordinate")
        for key, own in labels.items():
            if key not in array.coords and key != "seed" and own.size > 1:
                raise BadInput(f"the values lack the swept key {key}; keep it, or select one of its labels")
        kept = {key: own[np.isin(own, array[key])] for key, own in labels.items() if key in array.coords}
        if foreign := [key for key, own in kept.items() if own.size < np.unique(array[key]).size]:
            raise BadInput(f"the values have a label of {foreign[0]} that this sweep lacks")
        return kept

    def runs(self, sweep: Results) -> Iterator[MeasuredRun]:
        """The user's values for each cell that they cover, with the starts that they name."""
        array = self.array.transpose(..., "repeat", missing_dims="ignore")
        places = {
            str(key): {label: place for place, label in enumerate(np.ravel(labels).tolist())}
            for key, labels in array.coords.items()
            if labels.ndim == 0 or key in array.dims
        }
        seen = set()  # Values that were reduced over `seed` count once, and not once for each seed.
        for at, (run, fates) in of_each_run(sweep, lambda run: (run, fates_of(run))):
            at = {key: label for key, label in at.items() if key in places}
            if coordinates_text(at) in seen or any(label not in places[key] for key, label in at.items()):
                continue
            seen.add(coordinates_text(at))
            values = array.values[tuple(places[key][at[key]] for key in map(str, array.dims) if key in at)]
            one = MeasuredRun.of(at, run, np.empty(0), fates, None)
            if "repeat" in array.dims:
                kept = np.isin(run.repeats, array["repeat"].values)
                values = values[[places["repeat"][repeat] for repeat in run.repeats[kept].tolist()]]
                one = one._replace(repeats=run.repeats[kept], failed=one.failed[kept])
            else:
                values, one = np.atleast_1d(values), one._replace(repeats=None, failed=np.zeros(1, bool))
            bounds = np.where(np.isnan(values), _bounds(0, np.nan, np.inf)[:, None], values)
            yield one._replace(bounds=bounds)
