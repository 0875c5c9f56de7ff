"""The fates of random starts, w ~ N(0, I) and ψ ~ U(0, π/2), on the exact loss at d = 1.

Each dot is a start. The map hides the length of its weights, so the basins overlap at their borders.
"""

import math

import numpy as np

import fastneuron as fn
from fastneuron.paper.claims import Claim, Findings, at_least, share
from fastneuron.paper.experiment import Experiment
from fastneuron.plots import dots, panels

QUESTION = "What share of random starts converges?"
SOURCES = {"real": "Theorem 1", "complex": "Theorem 2"}
LEAST_SHARE = 0.01  # The theorems name no constant.
MARKS = {"converged": ".", "dead": "x", "collapsed": "+", "stalled": "s", "diverged": "*", "undecided": "d"}


def findings(basins: Experiment) -> Findings:
    figure, axes = panels(2)
    figure.set_figheight(3.5)
    claims, handles = [], {}
    for panel, (teacher, cell) in zip(axes, basins.along("case"), strict=True):
        run = cell.runs[0]
        fates, first = fn.start_fates(run), run.isel(step=0)
        # The argument of this ratio is the angle from the teacher to the start.
        turns = (first["weights"].values @ [1, 1j]) / (run["teacher_weights"].values @ [1, 1j])
        for number, fate in enumerate(fn.FATES):
            chosen = fates == fate
            count, subject = int(chosen.sum()), f"{teacher.capitalize()} teacher: share {fate}"
            measured = share(chosen, "starts")
            if fate == "converged":
                claim = Claim(subject, SOURCES[teacher], "a constant share", measured, at_least(LEAST_SHARE))
                claims.append(claim.answering(f"{teacher} teacher"))
            elif count:
                claims.append(Claim(subject, "ours", "", measured))
            if count:
                mark = dots(number)
                mark.update(marker=MARKS[fate], markersize=2.2, markeredgewidth=0.5)
                if fate == "converged":
                    mark["color"] = "0.75"  # so that the failures stand out in grey too
                (handles[fate],) = panel.plot(
                    np.abs(np.angle(turns[chosen])), first["phase"].values[chosen], **mark
                )
        panel.set(xlabel="angle of the start to the teacher", ylabel=r"phase $\psi$ of the start")
        panel.set(title=f"{teacher.capitalize()} teacher", xlim=(0, math.pi), ylim=(0, math.pi / 2))
        panel.set_xticks([0, math.pi / 2, math.pi], ["0", r"$\pi/2$", r"$\pi$"])
        panel.set_yticks([0, math.pi / 4, math.pi / 2], ["0", r"$\pi/4$", r"$\pi/2$"])
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=len(handles), markerscale=3)
    return Findings(claims, figure)
