"""The paper proves convergence with a constant probability for one complex unit at d = 1, and leaves a high
probability and wide students open. Here students of complex units, with output weights held at 1, descend on
the exact loss from the default random starts. All of it is measured, and none proved.

A start that is still undecided at the last step counts as not converged, and each row says how many are.
"""

import numpy as np

from fastneuron.paper.claims import Claim, Findings, share
from fastneuron.paper.experiment import Experiment
from fastneuron.plots import dots, look, panels

QUESTION = "What share of starts converges for a wider student of complex units?"


def findings(chances: Experiment) -> Findings:
    figure, axes = panels(2, sharey=True)
    claims, widths = [], chances.results["student.width"].values
    for panel, (teacher, dims) in zip(axes, chances.along("case"), strict=True):
        for number, (dim, cells) in enumerate(dims.along("data.dim")):
            shares = []
            for width, cell in cells.along("student.width"):
                basis = f"starts of {cell.setting('descent.steps'):,} steps"
                undecided = np.sum(cell.fates == "undecided")
                shares.append(share(cell.fates == "converged", f"{basis} ({undecided} undecided)"))
                subject = f"{teacher.capitalize()} teacher, d = {dim}, width {width}: share converged"
                claims.append(Claim(subject, "open", "", shares[-1], headline=f"width {width}"))
            values = np.array([one.value for one in shares])
            margins = np.abs(np.array([one.interval for one in shares]).T - values)
            panel.errorbar(widths, values, margins, label=f"$d$ = {dim}", **dots(number) | look(number))
        panel.set(xlabel="width", xticks=widths, title=f"{teacher.capitalize()} teacher")
    axes[0].set_ylabel("share converged, with 95% interval")
    axes[0].legend()
    return Findings(claims, figure)
