"""Theorem 2's law on fixed samples, from four starts under the step min(0.5, 20/t).

The law comes from an oscillation about the kink of the loss. The edge window rounds that kink, so the law
shows only while the error is larger than the window. The automatic window is wider than the oscillation,
and removes it.
"""

from fastneuron.paper.claims import Claim, Findings, extremes, missing
from fastneuron.paper.experiment import Experiment
from fastneuron.paper.theory import rate_claim
from fastneuron.plots import look, panels

QUESTION = "Does the t⁻¹ law show on samples?"


def findings(windows: Experiment) -> Findings:
    narrow = windows.case("narrow window")
    subject = f"{narrow.setting('data.samples'):,} samples, window {narrow.setting('descent.edge_window'):g}"
    ends, starts = narrow.starts["end"].dropna(), f"of the {len(narrow.starts)} starts"
    end = extremes(ends, starts) if len(ends) else missing(f"none {starts} shows an end")
    claims = [
        rate_claim("complex-complex", narrow, subject, "Theorem 2").answering("through a narrow edge window"),
        Claim(f"{subject}: the step at which the law ends", "ours", "", end),
    ]
    figure, (axes,) = panels(1)
    for number, (case, cell) in enumerate(windows.along("case")):
        cell.draw(axes, fit=case == "narrow window", band=False, label=case, **look(number))
    axes.set(xscale="log", title="Complex student, complex teacher")
    axes.legend()
    return Findings(claims, figure)
