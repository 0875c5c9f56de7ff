"""Which law a curve follows, and over which range. Nothing here knows what theory predicts."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastneuron.analysis.curves import Curves, Flags, Floats
from fastneuron.analysis.laws import EXPONENTIAL, FITTERS, POWER, Fits

FEWEST_BINS = 8
MOST_ENDS = 32  # candidates for each end of the range
POWER_SPAN = 9.5  # a power law must hold over a decade of steps,
LEAST_FALL = {POWER: np.log(2), EXPONENTIAL: np.log(1000)}  # and either must lower the loss this much
# As shares of the fall of ln(loss) over the range:
WORST_MISFIT = 0.025
WORST_DEPARTURE = 0.15  # of the steps after the range, from the law
GOOD_ENOUGH = 0.01  # a scatter in ln(loss) that is not worth a shorter range
LUCK = 0.03  # how much misfit a rough curve can hide by chance


class Found(NamedTuple):
    law: str
    bins: slice


class _Judged(NamedTuple):
    law: str
    fits: Fits
    fall: Floats
    noise: Floats  # the part of the scatter that changes from bin to bin,
    misfit: Floats  # and the smooth rest
    bins: NDArray[np.int64]

    def doubt(self) -> Floats:
        """How far the scatter could move the exponent, up to a factor; noise averages out in part.

        Among many short ranges, one always fits well by luck, so length counts once more.
        """
        with np.errstate(divide="ignore"):
            leverage = np.abs(self.fits.exponent) * self.fits.lever * self.bins
            return (self.misfit + self.noise / 3 + np.minimum(self.noise, LUCK) + GOOD_ENOUGH) / leverage


def find_law(curves: Curves, log_loss: Floats) -> Found | str:
    """The best determined of the laws that describe the curve's last stage, or why there is none."""
    count = len(curves)
    if count < FEWEST_BINS:
        return "too few recorded steps lie above the floor; record more of them, or run longer"
    ends = np.unique(np.linspace(0, count - 1, MOST_ENDS).round().astype(int))
    first, last = (grid.ravel() for grid in np.meshgrid(ends, ends))
    wanted = (last - first + 1 >= FEWEST_BINS) & (last >= count // 2)
    first, last = first[wanted], last[wanted]
    bins = np.arange(count)
    used = (bins >= first[:, None]) & (bins <= last[:, None])
    judged = _judge(curves, log_loss, used)

    doubts, held = [], False
    for one in judged:
        holds = _describes(one, judged, used) & (one.fall >= LEAST_FALL[one.law])
        if one.law == POWER:
            shift = np.maximum(one.fits.shift, 0)
            holds &= curves.last[last] + shift >= POWER_SPAN * (curves.first[first] + shift)
            # Long before the shift has passed, any curve is flat, and fits without showing the law.
            holds &= shift <= curves.first[first]
        departure = np.where(bins > last[:, None], np.abs(log_loss - one.fits.fitted), 0).max(axis=1)
        lasts = departure <= WORST_DEPARTURE * one.fall + 3 * one.noise
        held |= bool(holds.any())
        doubts.append(np.where(holds & lasts, one.doubt(), np.inf))
    which, best = np.unravel_index(np.argmin(doubts), np.shape(doubts))
    if np.isfinite(doubts[which][best]):
        return Found(judged[which].law, slice(first[best], last[best] + 1))
    if held:
        return "the loss has left an earlier law and follows no new one yet; run longer, or set the range"
    return "no power law holds over a decade of steps, and no exponential over a thousandfold fall"


def law_of_all(curves: Curves, log_loss: Floats) -> str | None:
    """The law that describes all the bins, if one does."""
    used = np.ones((1, len(curves)), bool)
    judged = _judge(curves, log_loss, used)
    return next((one.law for one in judged if _describes(one, judged, used)[0]), None)


def leeway(curves: Curves, log_loss: Floats, law: str) -> float:
    """How far the exponent would move if a drift of twice the smooth misfit hid in the law itself."""
    one = next(one for one in _judge(curves, log_loss, np.ones((1, len(curves)), bool)) if one.law == law)
    return float(2 * one.misfit[0] / one.fits.lever[0])


def _judge(curves: Curves, log_loss: Floats, used: Flags) -> list[_Judged]:
    inner = used[:, :-2] & used[:, 2:]
    judged = []
    for law, fit in FITTERS.items():
        fits = fit(curves, log_loss, used)
        # Second differences of independent noise have six times its variance.
        kinks = np.diff(log_loss - fits.fitted, 2)
        noise = np.minimum(np.sqrt(np.mean(kinks**2, axis=1, where=inner) / 6), fits.scatter)
        fall = np.max(fits.fitted, axis=1, where=used, initial=-np.inf)
        fall -= np.min(fits.fitted, axis=1, where=used, initial=np.inf)
        misfit = np.sqrt(fits.scatter**2 - noise**2)
        judged.append(_Judged(law, fits, -np.sign(fits.exponent) * fall, noise, misfit, used.sum(axis=1)))
    return judged


def _describes(one: _Judged, judged: list[_Judged], used: Flags) -> Flags:
    """Whether the law fits closely, and clearly better than the other."""
    rival = next(other.fits.scatter for other in judged if other.law != one.law)
    margin = 3 * one.misfit**2 + 16 * one.noise**2 / used.sum(axis=1)
    return (one.misfit <= WORST_MISFIT * one.fall + one.noise) & (rival**2 - one.fits.scatter**2 > margin)
