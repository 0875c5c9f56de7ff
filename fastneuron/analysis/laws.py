"""The least-squares fit of a law to a range of each curve, and how far its numbers can be trusted."""

from typing import Any, NamedTuple, Self

import numpy as np

from fastneuron.analysis import thresholds
from fastneuron.analysis.curves import Curves, at_bin, first_of, last_of
from fastneuron.analysis.thresholds import CAUTION, TRIMMED
from fastneuron.arrays import Flags, Floats

POWER, EXPONENTIAL, PLATEAU, UNDETERMINED, MIXED = "power", "exponential", "plateau", "undetermined", "mixed"
FALLING = (POWER, EXPONENTIAL)
LAWS = (*FALLING, PLATEAU)

# A power law's age is t + shift over t, at its range's first step. Without these bounds, the shift would let
# it imitate a transient or an exponential.
YOUNGEST, OLDEST = 0.4, 4
OF_EXPONENT, OF_PREFACTOR, OF_FLOOR = range(3)  # the places of the margins of the logarithms of these three
_HEIGHT, _EXPONENT, _AGE, _FLOOR = range(4)  # the places of the numbers that are fitted
_TRIMMED_NOISE = 10  # Noise alone moves a trimmed range's exponent by about this many times its variance.
_EVEN = 9  # A drift counts only if it is this many times the residuals that it leaves.


class SquaredErrors(NamedTuple):
    """The squares of three errors of ln(loss) over a range, at 95%."""

    misfit: Floats  # the smooth residuals that no noise explains, which every data set may share
    roughness: Floats  # noise from bin to bin, which averages out
    lasting: Floats  # the samples' error, which does not

    @classmethod
    def of(cls, scatter: Floats, roughness: Floats, lasting: Floats, bins: Floats) -> Self:
        """Build them from the variances, over so many `bins`, of the residuals and of both noises."""
        rough = np.minimum(roughness, scatter)
        noise = thresholds.ROUGHNESS_WEIGHT**2 * rough / bins
        samples = thresholds.SAMPLING_WEIGHT**2 * lasting
        unexplained = np.maximum(thresholds.MISFIT_WEIGHT**2 * (scatter - rough) - noise - samples, 0)
        return cls(unexplained + thresholds.LEAST_MISFIT**2, noise, samples)


class Fit:
    """The fit of ln(loss) = ln(exp(height + exponent·x) + floor) to the `used` bins of each curve.

    x is ln(t + shift) for a power law and else t, counted from the range's first bin. The fit starts from the
    given `age`, and takes so many `rounds`. A `floor` is the first guess of one that is fitted too; where it
    is 0 there is none. `held` is an exponent that is imposed.

    Its results have an entry for each curve: `exponent`, `log_prefactor`, `shift`, `floor`, the variance
    `scatter` of the residuals, and `errors`. `line` is ln(law) in every bin, without the floor.
    """

    @np.errstate(all="ignore")  # a constant curve, or a law far outside its range
    def __init__(
        self,
        curves: Curves,
        used: Flags,
        is_power: Flags,
        *,
        age: Floats | float = 1,
        floor: Floats | None = None,
        held: float | None = None,
        rounds: int = 6,
    ) -> None:
        self.curves, self.used, self.is_power = curves, used, is_power
        self._count = used.sum(axis=1)
        steps = np.where(is_power[:, None], curves.geometric, curves.arithmetic)
        self._begin, self._end = at_bin(steps, first_of(used)), at_bin(steps, last_of(used))
        # An exponential's x is a share of its range.
        self._unit = np.where(is_power, 1, self._end - self._begin)
        self._elapsed = (steps - self._begin[:, None]) / np.where(is_power, self._begin, self._unit)[:, None]
        self._has_floor, self._is_held = floor is not None, held is not None
        self._numbers = numbers = np.zeros((len(used), 3 + self._has_floor))
        numbers[:, _AGE] = np.log(age)
        self._guess(floor, held)
        self._refine(rounds)

        self._linearise(moves_age=is_power)
        self.exponent = numbers[:, _EXPONENT] / self._unit
        self.shift = np.where(is_power, np.expm1(numbers[:, _AGE]) * self._begin, np.nan)
        self.floor = np.exp(numbers[:, _FLOOR]) if self._has_floor else np.zeros(len(used))
        self._origin = np.where(is_power, np.log(self._begin) + numbers[:, _AGE], self._begin / self._unit)
        self.log_prefactor = numbers[:, _HEIGHT] - numbers[:, _EXPONENT] * self._origin
        self.scatter = self._mean(self._residuals**2)

        # Samples make the descent's clock run fast or slow, which moves ln(loss) by that share of its pace.
        pace = numbers[:, _EXPONENT, None] * self._slopes[:, _HEIGHT]
        lasting = self._mean(curves.wander + curves.sampling * pace**2)
        self.errors = SquaredErrors.of(self.scatter, self._mean(curves.roughness), lasting, self._count)

    def _guess(self, floor: Floats | None, held: float | None) -> None:
        """Set the first guess: a straight line through the bins that lie clear of the floor."""
        numbers, y, clear = self._numbers, self.curves.log, self.used
        if floor is not None:
            numbers[:, _FLOOR] = np.log(floor)
            floors_share = floor[:, None] / np.exp(y)
            y = y + np.log1p(-np.minimum(floors_share, 0.5))
            clear = clear & (floors_share < 0.5)
        x = np.where(self.used, self._axis(), 0)
        weights = clear / clear.sum(axis=1, keepdims=True)
        centred = (x - np.vecdot(x, weights)[:, None]) * weights
        slope = np.vecdot(centred, y) / np.vecdot(centred, x) if held is None else held * self._unit
        numbers[:, _HEIGHT] = np.vecdot(y - slope[:, None] * x, weights)
        numbers[:, _EXPONENT] = slope

    def _refine(self, rounds: int) -> None:
        """Take steps of Gauss and Newton's method. An age that the data push to a bound stays there."""
        numbers, moves_age = self._numbers, self.is_power
        bounds = np.log([YOUNGEST, OLDEST])
        for _ in range(rounds):
            self._linearise(moves_age)
            change = self._change(self._residuals)
            # No step changes the age or the floor by more than a factor e.
            numbers += change / np.maximum(np.abs(change[:, _AGE:]).max(axis=1, keepdims=True), 1)
            numbers[:, _AGE] = np.clip(numbers[:, _AGE], *bounds)
            moves_age = moves_age & (numbers[:, _AGE] > bounds[0]) & (numbers[:, _AGE] < bounds[1])

    def _mean(self, values: Floats) -> Floats:
        """Each curve's mean over its used bins."""
        return np.vecdot(values, self.used) / self._count

    def _axis(self) -> Floats:
        """The x of every bin, at the current age."""
        ratio = 1 + self._elapsed / np.exp(self._numbers[:, _AGE, None])
        return np.log(np.maximum(ratio, 1e-9), out=self._elapsed.copy(), where=self.is_power[:, None])

    def _linearise(self, moves_age: Flags) -> None:
        """Set `line`, the residuals, and the slopes of ln(law) in each number, from the current numbers.

        A number that is not fitted gets the slope 0, as does the age where not `moves_age`.
        """
        height, exponent, age, *floor = self._numbers.T[..., None]
        self._x = self._axis()
        self.line = whole = height + exponent * self._x
        self._slopes = slopes = np.empty((len(height), len(self._numbers.T), self.used.shape[1]))
        slopes[:, _HEIGHT] = self.used
        if floor:
            whole = np.logaddexp(self.line, floor[0])
            slopes[:, _FLOOR] = self.used * np.exp(floor[0] - whole)
            slopes[:, _HEIGHT] -= slopes[:, _FLOOR]
        elapsed = np.maximum(self._elapsed, 0)
        slopes[:, _EXPONENT] = slopes[:, _HEIGHT] * self._x * (not self._is_held)
        slopes[:, _AGE] = (
            slopes[:, _HEIGHT] * (-exponent * moves_age[:, None]) * elapsed / (elapsed + np.exp(age))
        )
        self._residuals = (self.curves.log - whole) * self.used

    def _normal(self, slopes: Floats) -> Floats:
        """The normal equations' matrix, kept regular for the numbers that are not fitted."""
        normal = np.vecdot(slopes[:, :, None], self._slopes[:, None])
        normal[~np.isfinite(normal)] = 0
        diagonal = np.einsum("cii->ci", normal)
        diagonal += 1e-12 * diagonal + 1e-30
        return normal

    def _change(self, residuals: Floats, part: Flags | None = None) -> Floats:
        """The change of the numbers that explains most of these residuals, on the range or a part of it."""
        slopes = self._slopes if part is None else self._slopes * part[:, None]
        change: Any = np.linalg.solve(self._normal(slopes), slopes @ residuals[..., None])
        return change[..., 0]

    @np.errstate(all="ignore")
    def margins(self) -> tuple[Floats, Floats]:
        """The systematic margins, which all data sets may share, and the random ones, both at 95%.

        Each has the shape (curve, 3), for ln|exponent|, ln(prefactor) and ln(floor).
        """
        errors, sensitivity = self.errors, self._sensitivity()
        # What is left of a transient can hide in noise, but moves the exponent with the range's ends.
        moved = 2 * self._move_by_trimming() / sensitivity[:, OF_EXPONENT]
        caution = np.where(errors.lasting > 0, 1, CAUTION**2)
        random = caution * errors.roughness + errors.lasting
        systematic = np.fmax(caution * errors.misfit, moved**2 - random - _TRIMMED_NOISE * errors.roughness)
        return np.sqrt(systematic)[:, None] * sensitivity, np.sqrt(random)[:, None] * sensitivity

    def _sensitivity(self) -> Floats:
        """How far an error of 1 in ln(loss) can move the three logarithms that have margins."""
        exponent = self._numbers[:, _EXPONENT]
        reported = np.zeros((len(exponent), 3, 4))  # how those three change with the fitted numbers
        reported[:, OF_EXPONENT, _EXPONENT] = 1 / exponent
        reported[:, OF_PREFACTOR, _HEIGHT] = 1
        reported[:, OF_PREFACTOR, _EXPONENT] = -self._origin
        reported[:, OF_PREFACTOR, _AGE] = -exponent
        reported[:, OF_FLOOR, _FLOOR] = 1
        is_fitted = self._slopes.any(axis=2, keepdims=True).mT
        reported = reported[..., : len(self._numbers.T)] * is_fitted
        spread = np.vecdot(reported @ np.linalg.inv(self._normal(self._slopes)), reported)
        return np.sqrt(self._count[:, None] * spread)

    def _move_by_trimming(self) -> Floats:
        """The greater of the shares by which the exponent moves if either end is cut off the range."""
        place = (np.cumsum(self.used, axis=1) - 0.5) / self._count[:, None]
        parts = place > TRIMMED, place < 1 - TRIMMED
        moves = [self._change(self._residuals, part)[:, _EXPONENT] for part in parts]
        return np.abs(moves / self._numbers[:, _EXPONENT]).max(axis=0)

    @np.errstate(all="ignore")
    def drift(self) -> Floats:
        """The share by which a logarithmic factor would yet move a power law's exponent.

        It is 0 unless the exponent changes evenly with ln t, as such a factor would make it.
        """
        # The bow is the part of x² that the fitted numbers cannot imitate.
        bow = self._x**2 * self.used
        bow -= (self._change(bow)[:, None] @ self._slopes)[:, 0]
        curvature = np.vecdot(bow, self._residuals) / np.vecdot(bow, bow)
        explained = np.abs(curvature) * np.sqrt(self._mean(bow**2))
        rest = np.sqrt(np.maximum(self.scatter - explained**2, 0))
        is_even = explained > _EVEN * rest + np.sqrt(self.errors.roughness + self.errors.lasting)
        return np.where(is_even, np.abs(2 * curvature * np.log(self._end) / self.exponent), 0)
