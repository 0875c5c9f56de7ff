"""A measured rate of convergence."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastneuron.analysis.curves import Floats
from fastneuron.analysis.intervals import share_interval
from fastneuron.analysis.laws import EXPONENTIAL, PLATEAU, POWER


@dataclass(frozen=True, kw_only=True)
class Rate:
    """How a loss falls with the step t. A field that the law lacks is None.

    power:        loss = prefactor·(t + shift)^exponent + floor
    exponential:  loss = prefactor·exp(exponent·t) + floor
    plateau:      loss = floor
    undetermined: `reason` says why
    """

    law: str
    exponent: float | None = None
    interval: tuple[float, float] | None = None  # 95%, of the exponent
    interval_over: str | None = None  # "steps", "starts" or "seeds": the widest variation that it covers
    prefactor: float | None = None
    shift: float | None = None
    window: tuple[int, int] | None = None  # the first and last step fitted
    floor: float | None = None  # the level at which the loss stopped falling; never rounding
    loss: str  # "population", "test" or "train"
    fates: dict[str, int]
    reason: str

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
        if self.exponent is None or self.prefactor is None:
            return np.full_like(t, self.floor or np.nan)
        x = t if self.shift is None else np.log(t + self.shift)
        return np.exp(math.log(self.prefactor) + self.exponent * x) + (self.floor or 0)

    def to_dict(self) -> dict[str, Any]:
        """The fields and the share of starts that converged, ready for JSON."""
        shares = {"converged_share": self.converged_share, "converged_interval": self.converged_interval}
        return asdict(self) | shares

    def exponent_text(self) -> str:
        """The exponent and its margin, to the digits that the margin supports."""
        if self.exponent is None or self.interval is None:
            return ""
        margin = max(self.interval[1] - self.exponent, 1e-4 * abs(self.exponent), 1e-15)
        digits = max(1 - math.floor(math.log10(margin)), 0)
        return f"{self.exponent:.{digits}f} ± {margin:.{digits}f}"

    def window_text(self) -> str:
        return f"{self.window[0]:,} to {self.window[1]:,}" if self.window else ""

    def formula(self) -> str:
        if self.exponent is None:
            return ""
        if self.shift is None:
            return f"{self.prefactor:.4g} * exp({self.exponent:.5g} * t)"
        sign = "-" if self.shift < 0 else "+"
        return f"{self.prefactor:.4g} * (t {sign} {abs(self.shift):.4g})^{self.exponent:.5g}"

    def law_text(self) -> str:
        """One line, without the fates."""
        if self.law == PLATEAU:
            return f"plateau at a {self.loss} loss of {self.floor:.3g}"
        if self.window is None:
            return f"undetermined: {self.reason}"
        name = {POWER: "power law, exponent", EXPONENTIAL: "exponential, exponent per step"}[self.law]
        floor = f", then a floor at {self.floor:.3g}" if self.floor else ""
        return (
            f"{name} {self.exponent_text()} (95%, over {self.interval_over}), "
            f"{self.loss} loss, steps {self.window_text()}{floor}"
        )

    def fates_text(self) -> str:
        others = ", ".join(f"{n:,} {fate}" for fate, n in self.fates.items() if n and fate != "converged")
        converged = f"{self.fates['converged']:,} of {self.starts:,} starts converged"
        return f"{converged} ({others})" if others else converged

    def __str__(self) -> str:
        return f"{self.law_text()}; {self.fates_text()}"
