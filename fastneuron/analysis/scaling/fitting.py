"""The least-squares line through the logarithms of the cells' quantiles, and what must be said of it."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from fastneuron.analysis.intervals import UPPER_QUANTILE
from fastneuron.analysis.scaling.arranging import (
    IndependentDraws,
    PooledCell,
    check_key,
    draws_of,
    series_of,
    varying_keys,
)
from fastneuron.analysis.scaling.law import Scaling, ScalingPoint
from fastneuron.analysis.scaling.measures import Measure, MeasuredRun, measure_of
from fastneuron.analysis.scaling.resampling import Estimate, Resamples
from fastneuron.analysis.sources import Results, check_one_loss, holds_sweep, swept_labels
from fastneuron.exceptions import BadInput
from fastneuron.spec.values import shown
from fastneuron.sweep.folder import label_text

if TYPE_CHECKING:
    import xarray

VISIBLE = 0.02  # A point is visibly off the line if it misses by this share of the line's rise,
LEAST_MISS = 0.01  # and by at least this in its logarithm.
LOWER_QUANTILES = (0.25, 0.1)  # These are suggested where many starts fail.


def fit_scaling(
    sweep: Results,
    of: "str | xarray.DataArray",
    against: str,
    level: float | None = None,
    *,
    loss: str | None = None,
    quantile: float = 0.5,
    between: tuple[float | None, float | None] | None = None,
) -> Scaling:
    """Fit the p of `of ∝ against^p` across the cells of a sweep, and return it as a `Scaling`.

    Each cell counts with one quantile of its starts, and the interval is over seeds or starts. Each setting
    of the other swept keys gets a law of its own, in `groups`. Only seeds are pooled.

    sweep:    a sweep's folder or collected file, or what `load` gives for it
    of:       "last_loss", "floor", "hitting_time", or a DataArray over the swept keys and perhaps `repeat`
    against:  a key that differs between the cells, such as "data.dim"
    level:    the loss whose hitting time is meant
    loss:     "population", "test" or "train"; by default the first of these that was recorded
    quantile: which one of a cell's starts stands for it; failed starts count too
    between:  the least and the greatest value of the key to fit, of which either may be None

    An example, which `plot` can then draw:

        scaling = fit_scaling("dims", "hitting_time", against="data.dim", level=1e-4)
    """
    measure, ends = measure_of(of, level, loss), _checked_range(between)
    if not (isinstance(quantile, Real) and 0 < quantile < 1):
        raise BadInput(f"the quantile must lie between 0 and 1, not {shown(quantile)}")
    if not holds_sweep(sweep):
        raise BadInput("a scaling law is fitted across the cells of a sweep, and this is no sweep")
    labels = measure.swept(swept_labels(sweep))
    check_key(against, labels)
    runs = list(measure.runs(sweep))
    asked = Scaling(
        of=measure.name, against=against, level=measure.level, loss=_losses(runs), quantile=float(quantile)
    )
    laws = []
    for setting, cells in series_of(runs, labels, against):
        chosen = [cell for cell in cells if ends is None or ends[0] <= cell.x <= ends[1]]
        laws.append(_SeriesFit(replace(asked, setting=setting), measure, chosen).law())
    if len(laws) == 1:
        return laws[0]
    keys = list(laws[0].setting)
    groups = {tuple(law.setting.values()) if keys[1:] else law.setting[keys[0]]: law for law in laws}
    return replace(asked, groups=groups, reason=f"each setting of {', '.join(keys)} has a law, in `groups`")


def _losses(runs: Iterable[MeasuredRun]) -> str | None:
    """The name of the loss that these runs were measured by, or their several names."""
    return " or ".join(sorted({run.loss for run in runs if run.loss})) or None


def _checked_range(between: Any) -> tuple[float, float] | None:
    """The argument `between` as two numbers, with 0 and infinity for ends that were left open."""
    if between is None:
        return None
    ends = list(between) if isinstance(between, list | tuple | np.ndarray) else []
    if len(ends) != 2 or not all(end is None or isinstance(end, Real) for end in ends):
        raise BadInput(f"between must be (least value, greatest value), not {shown(between)}")
    least, greatest = ends[0] or 0, math.inf if ends[1] is None else ends[1]
    if not least < greatest:
        raise BadInput("the range of the key to fit must end above its start")
    return least, greatest


class _SeriesFit:
    """The fit of one series. `asked` is a Scaling with only the question filled in; `n` numbers a cell."""

    def __init__(self, asked: Scaling, measure: Measure, cells: list[PooledCell]) -> None:
        if not cells:
            raise BadInput(f"no value of {asked.against} lies in the range to fit")
        runs = [run for cell in cells for run in cell.runs]
        check_one_loss(run.loss for run in runs)
        self.asked = replace(asked, loss=_losses(runs) or asked.loss)
        self.measure, self.cells = measure, cells
        self.draws: IndependentDraws = draws_of(cells)
        self.resamples = Resamples(max(self.draws.total, 1))
        self.bounds = [np.hstack([np.empty((3, 0)), *(run.bounds for run in cell.runs)]) for cell in cells]
        self.failed = [np.hstack([np.empty(0, bool), *(run.failed for run in cell.runs)]) for cell in cells]
        self.estimates = {
            n: Estimate.of_quantile(bounds, self.draws.numbers[n], asked.quantile, self.resamples)
            for n, bounds in enumerate(self.bounds)
            if bounds.size
        }
        # A cell is known if its quantile is, and used if its key is a positive number too.
        self.known = [n for n, estimate in self.estimates.items() if math.isfinite(estimate.value)]
        self.used = [n for n in self.known if cells[n].x > 0]
        self.x = np.log([cells[n].x for n in self.used])
        self.y = np.array([self.estimates[n].value for n in self.used])
        self.local_exponents = np.diff(self.y) / np.diff(self.x)

    def law(self) -> Scaling:
        """The Scaling with its points and notes, and with the line through them if there can be one."""
        # To leave out a finished cell because of its value would bias the exponent, so none is given.
        unknown = [n for n, c in enumerate(self.cells) if c.x > 0 and not c.lacking and n not in self.known]
        is_fitted = not unknown and len(self.used) > 1
        points = tuple(self._point(n, is_fitted) for n in range(len(self.cells)))
        law = replace(self.asked, points=points, notes=tuple(self._notes_on_cells(points)))
        if unknown:
            return replace(law, reason=self._why_unknown(unknown))
        if not is_fitted:
            return replace(law, reason=f"fewer than two values of {law.against} can be fitted")

        centred = self.x - self.x.mean()
        weights = centred / (centred @ centred)  # The slope is the sum of the points with these weights.
        terms = [self.estimates[n] for n in self.used]
        slope = Estimate.of_sum(weights, terms)
        misses = self.y - self.y.mean() - slope.value * centred
        with np.errstate(over="ignore"):
            prefactor = float(np.exp(self.y.mean() - slope.value * self.x.mean()))
        law = replace(
            law,
            exponent=slope.value,
            prefactor=prefactor,
            misfit=math.exp(np.abs(misses).max()),
            varying=varying_keys((self.cells[n] for n in self.used), law.against),
        )
        is_visible = np.abs(misses) > max(VISIBLE * abs(slope.value) * np.ptp(self.x), LEAST_MISS)
        if self.draws.total < 2:
            law = replace(law, reason=self._why_no_interval())
        else:
            # Each row turns the points into one point's miss.
            to_misses = np.eye(len(centred)) - 1 / len(centred) - np.outer(centred, weights)
            rows = to_misses[is_visible]
            ends = (Estimate.of_sum(row, terms).interval(self.resamples, among=len(terms)) for row in rows)
            law = replace(
                law,
                interval=slope.interval(self.resamples),
                interval_over=self.draws.kind,
                draws=self.draws.total,
                bends=any(low > 0 or high < 0 for low, high in ends) if len(terms) > 2 else None,
            )
        return replace(law, notes=(*self._notes_on_line(law, bool(is_visible.any())), *law.notes))

    def _point(self, n: int, is_fitted: bool) -> ScalingPoint:
        """A cell's row of the table. `is_fitted` says whether the series has a line."""
        cell, numbers = self.cells[n], np.full(3, np.nan)
        if n in self.known:
            numbers[0] = self.estimates[n].value
            numbers[1:] = self.estimates[n].interval(self.resamples) if self.draws.total > 1 else np.nan
        with np.errstate(over="ignore"):
            value, low, high = np.exp(numbers).tolist()
        local = float(self.local_exponents[self.used.index(n) - 1]) if n in self.used[1:] else math.nan
        return ScalingPoint(
            label=cell.label,
            x=cell.x,
            value=value,
            low=low,
            high=high,
            local_exponent=local,
            starts=self.bounds[n].shape[1],
            censored=int(np.isnan(self.bounds[n][1]).sum()),
            failed=int(self.failed[n].sum()),
            unfinished_runs=cell.lacking,
            fitted=is_fitted and n in self.used,
        )

    def _named(self, cells: list[int]) -> str:
        """These cells in words, such as "data.dim = 4, 8"."""
        return f"{self.asked.against} = {', '.join(label_text(self.cells[n].label) for n in cells)}"

    def _is_clear(self, quantile: float, of_lowest: bool = False) -> bool:
        """Whether this quantile stays under every cell's failed and unbounded starts, at 95%.

        With `of_lowest`, whether it stays over the starts that have no lower bound.
        """
        for n in (n for n in self.estimates if self.cells[n].x > 0):
            low, _, high = self.bounds[n]
            # The marks rank as those starts do, so a quantile of the marks is 0 unless it falls among them.
            if of_lowest:
                marks = np.where(low == 0, -1.0, 0.0)
            else:
                marks = np.where(self.failed[n] | (high == np.inf), 1.0, 0.0)
            if marks.any():
                hits = np.abs(self.resamples.quantiles(marks, self.draws.numbers[n], quantile)) > 0
                if hits.mean() > 1 - UPPER_QUANTILE:
                    return False
        return True

    def _lower_quantile(self) -> float | None:
        """A lower quantile to suggest, which is clear of the unbounded starts on both sides."""
        lower = (quantile for quantile in LOWER_QUANTILES if quantile < self.asked.quantile)
        return next((q for q in lower if self._is_clear(q) and self._is_clear(q, of_lowest=True)), None)

    def _why_unknown(self, unknown: list[int]) -> str:
        """Why the quantile is not known in these cells, and what would help the first of them."""
        measure, n = self.measure, unknown[0]
        if n not in self.estimates:
            return f"there are no values at {self._named([n])}"
        low, _, high = self.bounds[n]
        if self.estimates[n].value == np.inf:
            count, fault = np.sum(high == np.inf), measure.too_high
            # A longer run does nothing for a start that has failed.
            may_arrive = np.mean(self.failed[n] & (high == np.inf)) < 1 - self.asked.quantile
            remedies = [measure.remedy_if_high] if may_arrive and measure.remedy_if_high else []
            if lower := self._lower_quantile():
                remedies.append(f"choose the quantile {lower:g}")
        else:
            count, fault, remedies = np.sum(low == 0), measure.too_low, [measure.remedy_if_low]
        where = f" at {self._named([n])}" if len(unknown) > 1 else ""
        reason = (
            f"the {self.asked.statistic_text()} is not known at {self._named(unknown)}, as "
            f"{count:,} of {len(low):,} starts {fault}{where}"
        )
        return "; ".join([reason, ", or ".join(remedies)]).removesuffix("; ")

    def _why_no_interval(self) -> str:
        if self.draws.kind == "starts":
            return "one start gives no interval, so raise `repeats`"
        if any(run.repeats is None for cell in self.cells for run in cell.runs):
            return "one value in each cell gives no interval, so keep the values of several seeds"
        return "the starts of one seed share their samples and give no interval, so sweep over `seed` too"

    def _notes_on_line(self, law: Scaling, misses_visibly: bool) -> Iterator[str]:
        """The notes on how far the line and its interval can be trusted."""
        if len(self.used) == 2:
            yield "two values always lie on a line, so they cannot show that this is a power law"
        elif law.bends or (misses_visibly and law.interval is None):
            local = self.local_exponents
            beyond = "more than chance allows" if law.bends else "which may be chance"
            yield (
                f"the points miss the line by a factor of up to {law.misfit:.3g}, {beyond}; "
                f"between neighbours the exponent is {local.min():.3g} to {local.max():.3g}"
            )
        is_open = law.interval is not None and math.inf in map(abs, law.interval)
        if not self._is_clear(law.quantile):
            advice = f"more {self.draws.kind} may help"
            if lower := self._lower_quantile():
                advice = f"the quantile {lower:g} is clear of them"
            yield f"the {law.statistic_text()} is near or among the failed or unbounded starts; {advice}"
        elif not self._is_clear(law.quantile, of_lowest=True):
            yield (
                f"the {law.statistic_text()} is near the starts that {self.measure.too_low}; "
                f"{self.measure.remedy_if_low}"
            )
        elif is_open:
            yield f"the interval is open, as too few {self.draws.kind} have a value in some cell"
        if law.interval and self.draws.on_one_teacher:
            yield "the interval is for this seed's teacher; sweep over `seed` to cover others"
        # The default start shrinks with the dimension and the width just so as to stay alike.
        if varying := [key for key in law.varying if key != "student.init_scale"]:
            yield f"these change along with {law.against}: {', '.join(varying)}"

    def _notes_on_cells(self, points: tuple[ScalingPoint, ...]) -> Iterator[str]:
        """The notes on censored starts, and on cells that are unfinished or left out."""
        starts, censored = (sum(getattr(point, name) for point in points) for name in ("starts", "censored"))
        if censored:
            yield f"{censored:,} of {starts:,} starts {self.measure.censored}, and count by their bounds"
        if odd := [n for n, cell in enumerate(self.cells) if not cell.x > 0]:
            yield f"left out, as no positive number: {self._named(odd)}"
        if lacking := [n for n, cell in enumerate(self.cells) if cell.lacking]:
            runs = sum(cell.lacking for cell in self.cells)
            yield f"{runs:,} run{' is' if runs == 1 else 's are'} not done, at {self._named(lacking)}"
        if waiting := [n for n in lacking if n not in self.known]:
            yield f"left out until more is done: {self._named(waiting)}"
