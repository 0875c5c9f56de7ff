"""Xu and Du (Over-Parameterization Exponentially Slows Down Gradient Descent for Learning a Single Neuron,
COLT 2023) prove that two or more ReLU units, with output weights held at 1, learn one ReLU as t⁻³, from
above and below. One unit learns it at a linear rate.

Their proof is for the exact loss, with a small start and step. These runs use the default start and a step of
0.1, and the run on samples lies outside their theorem. In the plane, at d = 1, a unit's weights can shrink to
nothing; the one unit that is left then converges at its linear rate, and the row is mixed.
"""

from fastneuron.paper.claims import Claim, Findings, around, exponent_of
from fastneuron.paper.experiment import Experiment
from fastneuron.paper.theory import TOLERANCE, rate_claim
from fastneuron.plots import look, panels

QUESTION = "Does a spare ReLU unit slow learning down?"


def findings(exact: Experiment, sampled: Experiment) -> Findings:
    figure, axes = panels(exact.results.sizes["data.dim"] + 1, sharey=True)
    claims = []
    for panel, (dim, cells) in zip(axes, exact.along("data.dim"), strict=False):
        for number, (width, cell) in enumerate(cells.along("student.width")):
            cell.draw(panel, fit=False, band=False, label=str(width), **look(number))
            subject = f"Width {width}, d = {dim}, exact"
            if width == 1:
                claims.append(rate_claim("real-real", cell, subject, "Lemma 5").answering("one unit"))
            else:
                claims.append(_cubic(subject, cell).answering("more units"))
        panel.set(xscale="log", title=f"Exact gradients, $d$ = {dim}", ylim=(1e-14, 1))
    axes[0].legend(title="width")
    width, dim, samples = (sampled.setting(key) for key in ("student.width", "data.dim", "data.samples"))
    subject = f"Width {width}, d = {dim}, on {samples:,} samples"
    sampled.draw(axes[-1], **look(0))
    axes[-1].set(xscale="log", title=subject)
    return Findings([*claims, _cubic(subject, sampled).answering("more units, on samples")], figure)


def _cubic(subject: str, cell: Experiment) -> Claim:
    return Claim(subject, "Xu and Du", "t⁻³", exponent_of(cell.rate, "power"), around(-3, TOLERANCE))
