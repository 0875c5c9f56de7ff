"""A measured rate of convergence."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastneuron.analysis.curves import Floats
from fastneuron.analysis.intervals import share_interval
from fastneuron.analysis.laws import EXPONENTIAL, MIXED, PLATEAU, POWER, UNDETERMINED
from fastneuron.analysis.quantities import ERRORS
from fastneuron.analysis.run_arrays import LOSSES
from fastneuron.analysis.starts import REMARKS

_LOPSIDED = 0.25  # a wider margin, as a share of the exponent, is shown by the ends of its interval


def curve_name(name: str) -> str:
    return f"{name} loss" if name in LOSSES else f"{name} error" if name in ERRORS else name


@dataclass(frozen=True, kw_only=True)
class Rate:
    """How a loss falls with the step t. A field that the law lacks is None.

    power:        loss = prefactor·(t + shift)^exponent + floor
    exponential:  loss = prefactor·exp(exponent·t) + floor
    plateau:      loss = floor
    mixed:        the starts follow different laws, and `groups` has a rate for each
    undetermined: `reason` says why
    """

    law: str
    exponent: float | None = None
    interval: tuple[float, float] | None = None  # 95%, of the exponent
    interval_over: str | None = None  # "steps", "starts" or "seeds": the widest variation that it covers
    spread: tuple[float, float] | None = None  # the range of the starts' own exponents, or of their plateaus
    prefactor: float | None = None
    prefactor_interval: tuple[float, float] | None = None  # 95%
    log_prefactor: float | None = None  # known also where the prefactor is too large for a float
    shift: float | None = None
    window: tuple[int, int] | None = None  # the first and last step fitted: medians over the starts
    end: int | None = None  # the step after which the loss has left the law, if most starts have,
    sequel: str | None = None  # and what follows: "floor", "nears", "faster", "slower" or "rises"
    floor: float | None = None  # the level at which the loss stops falling; never rounding
    floor_interval: tuple[float, float] | None = None  # 95%
    floor_starts: int = 0  # how many starts the floor rests on
    loss: str  # "population", "test" or "train"; or the name of the error or curve
    fates: dict[str, int]
    fitted: int = 0  # how many starts these numbers rest on
    distinct: int = 0  # how many of those are left once merged starts count as one
    laws: dict[str, int] = field(default_factory=dict)  # the converged starts, by their own law
    groups: dict[str, "Rate"] = field(default_factory=dict)
    earlier: dict[str, "Rate"] = field(default_factory=dict)  # stages before the law, in most starts
    units: int | None = None  # of a network, over all its starts,
    dead_units: int | None = None  # and how many of them ended silent
    reason: str
    causes: tuple[str, ...] = ()  # notes on what was measured

    @property
    def starts(self) -> int:
        return sum(self.fates.values())

    @property
    def converged_share(self) -> float:
        return self.fates["converged"] / self.starts

    @property
    def converged_interval(self) -> tuple[float, float]:
        """95%, for the chance that a start converges within the run's steps."""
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
        return f"{self.floor:.3g}" + f" (95%: {low} to {high})" * (low != high)

    def prefactor_text(self) -> str:
        if self.prefactor is None or self.prefactor_interval is None:
            return ""
        return "{:.4g} (95%: {:.4g} to {:.4g})".format(self.prefactor, *self.prefactor_interval)

    def spread_text(self) -> str:
        """Empty if the starts agree to the digits shown."""
        low, high = (f"{end:.3g}" for end in self.spread or (0, 0))
        return f"{low} to {high}" if low != high else ""

    def end_text(self) -> str:
        """Where the law ends and what follows, if most starts have left it or have a floor."""
        parts = [f"the law ends near step {self.end:,}"] if self.end and self.sequel != "nears" else []
        if self.floor and self.law != PLATEAU:
            floor = "it nears a floor, not yet reached," if self.sequel == "nears" else "a floor"
            starts = f", in {self.floor_starts:,} start{'s' * (self.floor_starts > 1)}"
            parts.append(f"then {floor} at {self.floor_text()}" + starts * (self.floor_starts != self.fitted))
        elif self.sequel:
            parts.append(REMARKS[self.sequel])
        return ", ".join(parts)

    def basis_text(self) -> str:
        """How many starts the numbers rest on, of those that could have had a law."""
        known = sum(self.laws.values()) or self.fitted
        fate = "converged " if known == self.fates.get("converged") else ""
        merged = f", merged into {self.distinct:,}" * (0 < self.distinct < self.fitted)
        return f"{self.fitted:,} of {known:,} {fate}start{'s' * (known != 1)}{merged}"

    def laws_text(self) -> str:
        return ", ".join(f"{count:,} {law}" for law, count in self.laws.items())

    def window_text(self) -> str:
        return f"{self.window[0]:,} to {self.window[1]:,}" if self.window else ""

    def formula(self) -> str:
        if self.exponent is None:
            return ""
        prefactor = f"exp({self.log_prefactor:.6g})" if self.prefactor is None else f"{self.prefactor:.4g}"
        if self.shift is None:
            return f"{prefactor} * exp({self.exponent:.5g} * t)"
        sign = "-" if self.shift < 0 else "+"
        return f"{prefactor} * (t {sign} {abs(self.shift):.4g})^{self.exponent:.5g}"

    def law_text(self) -> str:
        """One line, without the fates."""
        if self.law == UNDETERMINED:
            return f"undetermined: {self.reason}"
        if self.law == MIXED:
            return "mixed: " + "; and ".join(group.law_text() for group in self.groups.values())
        name, basis, spread = curve_name(self.loss), f"from {self.basis_text()}", self.spread_text()
        if self.law == PLATEAU:
            return f"plateau at a {name} of {self.floor_text()}, {basis}" + (spread and f" ({spread})")
        law = {POWER: "power law, exponent", EXPONENTIAL: "exponential, exponent per step"}[self.law]
        certainty = f", prefactor {self.prefactor_text()}" if self.is_held else " (95%)"
        parts = [f"{law} {self.exponent_text()}{certainty}", basis + (spread and f" ({spread})"), name]
        end = self.end_text()
        return ", ".join([*parts, f"steps {self.window_text()}"]) + (end and f"; {end}")

    def earlier_texts(self) -> list[str]:
        """A line for each earlier stage, in the order of the steps."""
        return [
            (
                f"plateau at {stage.floor:.3g}"
                if law == PLATEAU
                else f"{law}, exponent {stage.exponent_text()}"
            )
            + f", steps {stage.window_text()}, in {stage.fitted:,} start{'s' * (stage.fitted > 1)}"
            for law, stage in sorted(self.earlier.items(), key=lambda item: item[1].window or ())
        ]

    def fates_text(self) -> str:
        others = ", ".join(f"{n:,} {fate}" for fate, n in self.fates.items() if n and fate != "converged")
        converged = f"{self.fates['converged']:,} of {self.starts:,} starts converged"
        return f"{converged} ({others})" if others else converged

    def share_text(self) -> str:
        return "{:.1%} (95%: {:.1%} to {:.1%})".format(self.converged_share, *self.converged_interval)

    def units_text(self) -> str:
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
