"""`Rate`: a measured law of convergence, and the pieces of text that summaries and figures make of it."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastneuron.analysis.intervals import share_interval
from fastneuron.analysis.laws import EXPONENTIAL, MIXED, PLATEAU, POWER, UNDETERMINED
from fastneuron.analysis.quantities import ERRORS
from fastneuron.analysis.run_arrays import LOSSES
from fastneuron.analysis.starts import REMARKS
from fastneuron.arrays import Floats

_LOPSIDED = 0.25  # Past this share of the exponent, a margin differs on its two sides, so both are shown.


def curve_name(name: str) -> str:
    """What a sentence calls the fitted curve, such as "test loss" or "angle error"."""
    if name in LOSSES:
        return f"{name} loss"
    return f"{name} error" if name in ERRORS else name


def starts_text(count: int) -> str:
    return "1 start" if count == 1 else f"{count:,} starts"


@dataclass(frozen=True, kw_only=True)
class Rate:
    """How a loss falls with the step t, as `fit_rate` found it. `print(rate)` gives a summary.

    `law` is one of:
      power:        loss = prefactor·(t + shift)^exponent + floor
      exponential:  loss = prefactor·exp(exponent·t) + floor
      plateau:      loss = floor
      mixed:        the starts follow different laws, and `groups` has a Rate for each
      undetermined: `reason` says why

    The law's numbers are None where it lacks them, and rounding is never a floor:
      interval:          the 95% interval of the exponent; likewise `prefactor_interval` and `floor_interval`
      interval_over:     "steps", "starts" or "seeds": the widest variation that the intervals cover
      spread:            the least and the greatest of the starts' own exponents, or of their plateaus
      log_prefactor:     known also where `prefactor` is too large for a float, and so is None
      window:            the first and the last step fitted, as medians over the starts
      end, sequel:       the step near which most starts left the law, and what follows there:
                         "floor", "nears" (a floor not yet reached), "faster", "slower" or "rises"
      earlier:           by law, a Rate for the last such stage before the law, if half the starts have one

    What they rest on:
      loss:              "population", "test" or "train"; or the name of the error or curve
      fates, laws:       all the starts, counted by fate; those that were to be fitted, by their own law
      fitted, distinct:  how many starts the law rests on; the same, with merged starts counted as one
      floor_starts:      how many starts the floor rests on
      units, dead_units: of a network, counted over all its starts
      reason, causes:    how the law was fitted or why none was; notes on what was measured
    """

    law: str
    exponent: float | None = None
    interval: tuple[float, float] | None = None
    interval_over: str | None = None
    spread: tuple[float, float] | None = None
    prefactor: float | None = None
    prefactor_interval: tuple[float, float] | None = None
    log_prefactor: float | None = None
    shift: float | None = None
    window: tuple[int, int] | None = None
    end: int | None = None
    sequel: str | None = None
    floor: float | None = None
    floor_interval: tuple[float, float] | None = None
    floor_starts: int = 0
    loss: str
    fates: dict[str, int]
    fitted: int = 0
    distinct: int = 0
    laws: dict[str, int] = field(default_factory=dict)
    groups: dict[str, "Rate"] = field(default_factory=dict)
    earlier: dict[str, "Rate"] = field(default_factory=dict)
    units: int | None = None
    dead_units: int | None = None
    reason: str
    causes: tuple[str, ...] = ()

    @property
    def starts(self) -> int:
        """How many starts there are, whatever their fates."""
        return sum(self.fates.values())

    @property
    def converged_share(self) -> float:
        """The share of all the starts that converged."""
        return self.fates["converged"] / self.starts

    @property
    def converged_interval(self) -> tuple[float, float]:
        """The 95% interval for the chance that a start converges within the run's steps."""
        return share_interval(self.fates["converged"], self.starts)

    def predict(self, steps: ArrayLike) -> Floats:
        """The loss at these steps by the fitted law; NaN if there is none."""
        t = np.asarray(steps, float)
        if self.exponent is None or self.log_prefactor is None:
            return np.full_like(t, self.floor or np.nan)
        x = t if self.shift is None else np.log(t + self.shift)
        return np.exp(self.log_prefactor + self.exponent * x) + (self.floor or 0)

    def to_dict(self) -> dict[str, Any]:
        """The fields and the share of starts that converged, ready for JSON."""
        shares = {"converged_share": self.converged_share, "converged_interval": self.converged_interval}
        return asdict(self) | shares

    @property
    def is_held(self) -> bool:
        """Whether the exponent was imposed, and not measured."""
        return self.interval is not None and self.interval[0] == self.interval[1]

    def exponent_text(self) -> str:
        """The exponent and its margin, to the digits that the margin supports."""
        if self.exponent is None or self.interval is None:
            return ""
        if self.is_held:
            return f"{self.exponent:g} (held)"
        margin = max(self.exponent - self.interval[0], 1e-4 * abs(self.exponent), 1e-15)
        if margin > _LOPSIDED * abs(self.exponent):
            return "{:.3g}, within {:.3g} to {:.3g}".format(self.exponent, *self.interval)
        digits = max(1 - math.floor(math.log10(margin)), 0)
        return f"{self.exponent:.{digits}f} ± {margin:.{digits}f}"

    def floor_text(self) -> str:
        """The floor or the plateau, with its interval unless that is too narrow to show."""
        if self.floor is None:
            return ""
        low, high = (f"{end:.3g}" for end in self.floor_interval or (0, 0))
        return f"{self.floor:.3g}" if low == high else f"{self.floor:.3g} (95%: {low} to {high})"

    def prefactor_text(self) -> str:
        """The prefactor with its interval."""
        if self.prefactor is None or self.prefactor_interval is None:
            return ""
        return "{:.4g} (95%: {:.4g} to {:.4g})".format(self.prefactor, *self.prefactor_interval)

    def spread_text(self) -> str:
        """The range of the starts' own values; empty if they agree to the digits shown."""
        low, high = (f"{end:.3g}" for end in self.spread or (0, 0))
        return f"{low} to {high}" if low != high else ""

    def end_text(self) -> str:
        """Where the law ends and what follows, if most starts have left it or have a floor."""
        parts = [f"the law ends near step {self.end:,}"] if self.end and self.sequel != "nears" else []
        if self.floor and self.law != PLATEAU:
            floor = "it nears a floor, not yet reached," if self.sequel == "nears" else "a floor"
            starts = "" if self.floor_starts == self.fitted else f", in {starts_text(self.floor_starts)}"
            parts.append(f"then {floor} at {self.floor_text()}{starts}")
        elif self.sequel:
            parts.append(REMARKS[self.sequel])
        return ", ".join(parts)

    def basis_text(self) -> str:
        """How many starts the numbers rest on, of those that could have had a law."""
        known = sum(self.laws.values()) or self.fitted
        fate = "converged " if known == self.fates.get("converged") else ""
        noun = "start" if known == 1 else "starts"
        merged = f", merged into {self.distinct:,}" if 0 < self.distinct < self.fitted else ""
        return f"{self.fitted:,} of {known:,} {fate}{noun}{merged}"

    def laws_text(self) -> str:
        """The starts counted by their own law, such as "3 power, 5 exponential"."""
        return ", ".join(f"{count:,} {law}" for law, count in self.laws.items())

    def window_text(self) -> str:
        """The steps of the fit window."""
        return f"{self.window[0]:,} to {self.window[1]:,}" if self.window else ""

    def formula(self) -> str:
        """The falling law with its numbers, and without its floor."""
        if self.exponent is None:
            return ""
        prefactor = f"exp({self.log_prefactor:.6g})" if self.prefactor is None else f"{self.prefactor:.4g}"
        if self.shift is None:
            return f"{prefactor} * exp({self.exponent:.5g} * t)"
        sign = "-" if self.shift < 0 else "+"
        return f"{prefactor} * (t {sign} {abs(self.shift):.4g})^{self.exponent:.5g}"

    def law_text(self) -> str:
        """The law in one line, with its numbers and what they rest on, but without the fates."""
        if self.law == UNDETERMINED:
            return f"undetermined: {self.reason}"
        if self.law == MIXED:
            return "mixed: " + "; and ".join(group.law_text() for group in self.groups.values())
        name, basis = curve_name(self.loss), f"from {self.basis_text()}"
        if spread := self.spread_text():
            basis += f" ({spread})"
        if self.law == PLATEAU:
            return f"plateau at a {name} of {self.floor_text()}, {basis}"
        law = {POWER: "power law, exponent", EXPONENTIAL: "exponential, exponent per step"}[self.law]
        certainty = f", prefactor {self.prefactor_text()}" if self.is_held else " (95%)"
        text = f"{law} {self.exponent_text()}{certainty}, {basis}, {name}, steps {self.window_text()}"
        return f"{text}; {end}" if (end := self.end_text()) else text

    def earlier_texts(self) -> list[str]:
        """A line for each earlier stage, in the order of the steps."""
        lines = []
        for law, stage in sorted(self.earlier.items(), key=lambda item: item[1].window or ()):
            numbers = f" at {stage.floor:.3g}" if law == PLATEAU else f", exponent {stage.exponent_text()}"
            lines.append(f"{law}{numbers}, steps {stage.window_text()}, in {starts_text(stage.fitted)}")
        return lines

    def fates_text(self) -> str:
        """How many starts converged, and what became of the others."""
        others = ", ".join(f"{n:,} {fate}" for fate, n in self.fates.items() if n and fate != "converged")
        converged = f"{self.fates['converged']:,} of {self.starts:,} starts converged"
        return f"{converged} ({others})" if others else converged

    def share_text(self) -> str:
        """The share of starts that converged, with its interval."""
        return "{:.1%} (95%: {:.1%} to {:.1%})".format(self.converged_share, *self.converged_interval)

    def units_text(self) -> str:
        """How many of a network's units are dead."""
        return f"{self.dead_units:,} of {self.units:,} units are dead, over all starts" if self.units else ""

    def __str__(self) -> str:
        return f"{self.law_text()}; {self.fates_text()}"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """What a notebook shows: the summary, and then the earlier stages and the notes."""
        lines = [
            *(f"before: {text}" for text in self.earlier_texts()),
            *(f"note: {text}" for text in self.causes),
        ]
        printer.text("\n".join([str(self), *lines]))
