"""Two-layer ReLU networks without biases learn a complex teacher at d = 1, exactly and from samples.

The paper's bound has an unstated constant and the order min(2ψ, π − 2ψ)³/width².
Ours is F(1 − F)/8 at every
width, with F = (2ψ + sin 2ψ)/π for the teacher's phase ψ.
"""

import fastneuron as fn
from fastneuron.paper.claims import Claim, Findings, at_least, extremes
from fastneuron.paper.experiment import Experiment
from fastneuron.paper.theory import network_bound
from fastneuron.plots import GREY, dots, look, panels

QUESTION = "Can a wide ReLU network learn one complex neuron?"
SLACK = 1e-9  # A wide network may sit on the bound itself, to rounding.


def findings(networks: Experiment) -> Findings:
    phase = float(networks.runs[0]["teacher_phase"])
    bound, widths = network_bound(phase), networks.results["student.width"].values
    figure, (floors, curves) = panels(2)
    claims = []
    for number, (case, cells) in enumerate(networks.along("case")):
        best = cells.results["population_loss"].isel(step=-1).min("repeat")
        slopes = fn.fit_scaling(cells.results, best, "student.width").table["local_exponent"].iloc[1:]
        subject = f"Training: {case}. The best start's last exact loss, widths {widths[0]} to {widths[-1]}"
        claims += [
            Claim(
                f"{subject}: the p of loss ∝ width^p",
                "Theorem 4",
                "a positive floor that falls no faster than 1/width²",
                extremes(slopes, "slopes between neighbouring widths"),
                at_least(-2),
            ),
            Claim(
                f"{subject}, over F(1 − F)/8",
                "ours",
                "at least 1 at every width",
                extremes(best / bound, "widths"),
                at_least(1 - SLACK),
                headline="its best loss over our positive bound, the median over widths",
            ),
        ]
        floors.loglog(
            widths, best, label=f"training: {case}", fillstyle=("full", "none")[number], **dots(number)
        )
    floors.axhline(bound, color="black", linewidth=0.9, label="our bound, $F(1-F)/8$")
    floors.plot(widths, bound / widths**2, color=GREY, linestyle="--", label="the paper's order (slope only)")
    floors.set(xlabel="width", ylabel="last population loss", ylim=(bound / 30, None))
    floors.legend()

    for number, width in enumerate(widths[::2]):
        networks.case("exact").at("student.width", width).draw(
            curves, fit=False, label=str(width), **look(number)
        )
    curves.set(xscale="log", title="Exact gradients")
    curves.legend(title="width")
    return Findings(claims, figure)
