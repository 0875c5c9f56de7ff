"""The rate of students of complex units, with output weights held at 1, on the exact loss. The paper's
theorems are about one unit at d = 1; nothing is proved for more. On a complex teacher the step is
min(0.1, 100/t).

A fitted law leaves out the starts that show none yet. So each width has a second row that rests on every
converged start: the slope of ln(loss) against ln t over its last decade, before the loss nears rounding. That
slope is called settled if its interval lies within 5% of the median over the decade before.
"""

import numpy as np

from fastneuron.paper.claims import Claim, Findings, Measurement, around, exponent_of, median
from fastneuron.paper.experiment import Experiment
from fastneuron.paper.theory import ROUNDING, TOLERANCE
from fastneuron.plots import look, panels

QUESTION = "At what rate does a wider student of complex units learn?"


def findings(widths: Experiment) -> Findings:
    figure, axes = panels(widths.results.sizes["case"])
    claims = []
    for panel, (case, cells) in zip(axes, widths.along("case"), strict=True):
        for number, (width, cell) in enumerate(cells.along("student.width")):
            subject = f"{case.capitalize()}, width {width}"
            rate = cell.draw(panel, fit=False, band=False, label=str(width), **look(number))
            claims += [
                Claim(f"{subject}: the fitted law", "open", "", exponent_of(rate), headline=case),
                Claim(f"{subject}: the slope over the last decade", "open", "", last_slope(cell)),
            ]
        panel.set(xscale="log", title=case.capitalize())
    axes[0].legend(title="width")
    return Findings(claims, figure)


def last_slope(cell: Experiment) -> Measurement:
    """The median slope of the converged starts over their last decade, and whether it has settled."""
    run, slopes = cell.runs[0], []
    decades = np.log10(run["step"].values[1:])
    for loss in run["mean_population_loss"].values[cell.fates == "converged", 1:]:
        end = decades[loss > ROUNDING][-1]
        ranges = [(decades >= last - 1) & (decades <= last) for last in (end - 1, end)]
        slopes.append([np.polyfit(decades[rows], np.log10(loss[rows]), 1)[0] for rows in ranges])
    before, last = (median(own, "converged starts") for own in np.reshape(slopes, (-1, 2)).T)
    least, most = around(before.value, TOLERANCE)
    state = "settled" if least <= last.interval[0] and last.interval[1] <= most else "not settled"
    return last._replace(basis=f"{last.basis}; {state}: {before.value:.2f} over the decade before")
