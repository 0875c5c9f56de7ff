"""Loss curves reduced to bins of steps, so that no fit depends on how densely a run was recorded."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

BINS_PER_DECADE = 20
FEWEST_BINS = 40  # a short range gets narrower bins


@dataclass(frozen=True)
class Curves:
    """`log_loss[start, bin]` is the mean of ln(loss); -inf where that is rounding, NaN where not reached."""

    log_loss: Floats
    first: Floats  # the first and last step of each bin
    last: Floats
    # The mean over a bin of a power law belongs to the geometric mean of its steps, and that of an
    # exponential to the arithmetic mean.
    geometric: Floats
    arithmetic: Floats

    @classmethod
    def binned(cls, steps: Floats, losses: Floats, rounding: float) -> Self:
        """From increasing positive steps, and losses of shape (start, step)."""
        decades = np.log10(steps / steps[0])
        density = max(BINS_PER_DECADE, FEWEST_BINS / (decades[-1] or 1))
        begins = np.flatnonzero(np.diff(np.floor(decades * density * (1 - 1e-9)), prepend=-1))
        sizes = np.diff(begins, append=len(steps))

        def means(values: Floats) -> Floats:
            return np.add.reduceat(values, begins, axis=-1) / sizes

        with np.errstate(divide="ignore", invalid="ignore"):
            log_loss = means(np.log(np.where(losses < rounding, 0, losses)))
        return cls(
            log_loss, steps[begins], steps[begins + sizes - 1], np.exp(means(np.log(steps))), means(steps)
        )

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, bins: slice | Flags) -> Self:
        fields = (self.log_loss, self.first, self.last, self.geometric, self.arithmetic)
        return type(self)(*(field[..., bins] for field in fields))

    def less(self, floor: float) -> Self:
        """With a floor taken off the loss; -inf where the loss is under twice the floor."""
        loss = np.exp(self.log_loss)
        with np.errstate(divide="ignore"):
            return replace(self, log_loss=np.log(np.where(loss < 2 * floor, 0, loss - floor)))

    def typical(self) -> Floats:
        return middle_of_starts(self.log_loss)


def middle_of_starts(values: Floats, share: float = 0.5) -> Floats:
    """The median or another quantile of `values[start, ...]`, without NaNs.

    It is one start's value, never a mean of two, which would blend their laws.
    """
    known = np.sum(~np.isnan(values), axis=0, keepdims=True)
    return np.take_along_axis(np.sort(values, axis=0), (share * known).astype(int), axis=0)[0]
