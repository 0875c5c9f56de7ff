"""Where a loss curve stops falling."""

import numpy as np

from fastneuron.analysis.curves import Curves, Flags, Floats
from fastneuron.analysis.laws import fit_lines

FLAT_SLOPE = 0.1  # a loss that falls more slowly than t^-0.1 is level
SHORTEST_SPAN = 1.9  # as a ratio of steps
FEWEST_BINS = 4


def level_from(curves: Curves, log_loss: Floats) -> int | None:
    """The first bin of the shortest ending that is level beyond doubt, if the curve has one."""
    firsts = np.arange(len(curves) - FEWEST_BINS, -1, -1)
    firsts = firsts[curves.last[-1] >= SHORTEST_SPAN * curves.first[firsts]]
    bins, firsts = np.arange(len(curves)), firsts[firsts >= FEWEST_BINS]
    slope, error = _slopes(curves, log_loss, bins >= firsts[:, None])
    stretch_before = (bins < firsts[:, None]) & (bins >= 2 * firsts[:, None] - len(curves))
    earlier, earlier_error = _slopes(curves, log_loss, stretch_before)
    # Just after a steep fall, what is left of it need not have died out.
    flat = np.clip(-(earlier + 2 * earlier_error) / 3, FLAT_SLOPE, 4 * FLAT_SLOPE)
    # Noise may hide the slope of a short ending, so longer ones are tried until one decides.
    level, falling = slope - 2 * error > -flat, slope + 5 * error < -flat
    decided = np.flatnonzero(level | falling)
    return int(firsts[decided[0]]) if len(decided) and level[decided[0]] else None


def is_level(curves: Curves, log_loss: Floats) -> bool:
    slope, error = _slopes(curves, log_loss, np.ones((1, len(curves)), bool))
    return bool(abs(slope[0]) + 2 * error[0] < FLAT_SLOPE)


def _slopes(curves: Curves, log_loss: Floats, used: Flags) -> tuple[Floats, Floats]:
    """Of ln(loss) against ln(step), with their standard errors."""
    lines = fit_lines(np.log(curves.geometric), log_loss, used)
    return lines.exponent, lines.scatter / lines.lever / np.sqrt(used.sum(axis=1) - 2)
