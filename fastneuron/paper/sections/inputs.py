"""Does t⁻³ survive other inputs? A complex student learns a real teacher. The paper proves the law for
standard Gaussian inputs at d = 1, and nothing is proved for these.

Uniform inputs have no exact loss, so theirs is a test loss, which resolves fewer decades. The phase needs no
test set: under t⁻³, π/2 − ψ falls as t⁻¹.
"""

import fastneuron as fn
from fastneuron.paper.claims import Claim, Findings, exponent_of
from fastneuron.paper.experiment import Experiment
from fastneuron.plots import look, panels

QUESTION = "Does t⁻³ survive uniform or unequal inputs?"


def findings(inputs: Experiment) -> Findings:
    figure, (axes,) = panels(1)
    claims = []
    for number, (case, cell) in enumerate(inputs.along("case")):
        rate = cell.draw(axes, band=False, label=case, **look(number))
        (phase,) = fn.fit_rate(cell.results, of="phase")["rate"]
        claims += [
            Claim(f"Inputs {case}: the {rate.loss} loss", "open", "", exponent_of(rate), headline="the loss"),
            Claim(f"Inputs {case}: π/2 − ψ", "open", "", exponent_of(phase), headline="the phase's error"),
        ]
    axes.set(xscale="log", ylabel="exact or test loss")
    axes.legend()
    return Findings(claims, figure)
