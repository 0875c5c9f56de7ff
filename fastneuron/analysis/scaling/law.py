"""`Scaling`: a measured power law across the cells of a sweep, with its table and its text."""

import math
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastneuron.analysis.sources import Coordinates
from fastneuron.arrays import Floats
from fastneuron.sweep.folder import coordinates_text

if TYPE_CHECKING:
    import pandas


class ScalingPoint(NamedTuple):
    """One value of the key, pooled over seed. A number that is not known is NaN."""

    label: Any
    x: float  # the label as a positive number
    value: float  # the quantile over its starts
    low: float  # The 95% interval of that goes from here to `high`.
    high: float
    local_exponent: float  # the slope from the fitted point before it
    starts: int
    censored: int  # how many starts have only a bound, such as those that never reach the level
    failed: int  # how many are dead, collapsed, stalled or diverged
    unfinished_runs: int
    fitted: bool


@dataclass(frozen=True, kw_only=True)
class Scaling:
    """The law `of = prefactor·against^exponent`, as `fit_scaling` found it. `print(scaling)` gives a summary.

    Where the sweep has other keys, `groups` has a Scaling for each `setting` of them, and this one has no
    law.

    exponent, prefactor:  the line through the cells' quantiles; None if `reason` says why there is none
    interval:             95%, of the exponent; an end that censored starts leave open is infinite
    interval_over, draws: "seeds" or "starts", and how many of them there are
    misfit:               the largest factor between a point and the line
    bends:                whether the points show that it is no power law; None if they cannot tell
    varying:              the other keys of the spec that change along with `against`
    notes:                remarks on what was measured
    points, table:        each cell's quantile with its interval, and the counts of its starts
    """

    of: str
    against: str
    level: float | None = None
    loss: str | None = None
    quantile: float = 0.5
    setting: Coordinates = field(default_factory=dict)
    exponent: float | None = None
    interval: tuple[float, float] | None = None
    interval_over: str | None = None
    draws: int = 0
    prefactor: float | None = None
    misfit: float | None = None
    bends: bool | None = None
    varying: tuple[str, ...] = ()
    reason: str = ""
    notes: tuple[str, ...] = ()
    points: tuple[ScalingPoint, ...] = field(default=(), repr=False)
    groups: dict[Any, "Scaling"] = field(default_factory=dict)

    @property
    def laws(self) -> list["Scaling"]:
        """The law of each setting; or this one, if there are no groups."""
        return list(self.groups.values()) or [self]

    def predict(self, values: ArrayLike) -> Floats:
        """The quantity at these values of the key, by the fitted law; NaN if there is none."""
        if self.exponent is None or self.prefactor is None:
            return np.full(np.shape(values), np.nan)
        return self.prefactor * np.asarray(values, float) ** self.exponent

    def rows(self) -> list[dict[str, Any]]:
        """The rows of `table`."""
        return [
            law.setting
            | {self.against: point.label}
            | dict(zip(ScalingPoint._fields[2:], point[2:], strict=True))
            for law in self.laws
            for point in law.points
        ]

    @cached_property
    def table(self) -> "pandas.DataFrame":
        """A pandas table with a row for each cell, pooled over seed."""
        import pandas

        return pandas.DataFrame(self.rows()).set_index([*self.laws[0].setting, self.against])

    def to_dict(self) -> dict[str, Any]:
        """The fields and the table, ready for JSON, which has None for NaN and for an open end."""
        own = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "points"}
        return _plain(own | {"groups": [law.to_dict() for law in self.groups.values()], "table": self.rows()})

    def quantity_text(self) -> str:
        """What was fitted, such as "floor of the test loss"."""
        loss = f"{self.loss} loss"
        names = {"last_loss": f"last {loss}", "floor": f"floor of the {loss}"}
        if self.level is not None:
            return f"steps to a {loss} of {self.level:g}"
        return names[self.of] if self.loss else self.of

    def statistic_text(self) -> str:
        """Which quantile stands for a cell, such as "median"."""
        return "median" if self.quantile == 0.5 else f"{self.quantile:g} quantile"

    def exponent_text(self) -> str:
        """The exponent and its interval, to the digits that the interval supports."""
        if self.exponent is None:
            return ""
        if self.interval is None:
            return f"{self.exponent:.3g}"
        low, high = self.interval
        digits = min(max(1 - math.floor(math.log10(min(max(high - low, 1e-9), 0.5))), 2), 5)
        return f"{self.exponent:.{digits}f} (95%: {low:.{digits}f} to {high:.{digits}f})"

    def law_text(self) -> str:
        """The exponent and what it rests on in one line, without the notes."""
        if self.exponent is None:
            return f"undetermined: {self.reason}"
        basis = f", over {self.draws:,} {self.interval_over}" if self.interval else f"; {self.reason}"
        name = "no power law; mean exponent" if self.bends else "exponent"
        return f"{name} {self.exponent_text()}{basis}"

    def __str__(self) -> str:
        lines = [f"The {self.statistic_text()} of the {self.quantity_text()}, against {self.against}:"]
        for law in self.laws:
            lines.append(
                f"{coordinates_text(law.setting)}: {law.law_text()}" if law.setting else law.law_text()
            )
            lines += [f"  note: {note}" for note in law.notes]
        return "\n".join(lines)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


def _plain(value: Any) -> Any:
    """A value as JSON can hold it: lists for tuples, and None for numbers that are not finite."""
    if isinstance(value, dict):
        return {key: _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
