"""A complex student learns a real teacher by three rules; none of this is the paper's.

Autodiff misses the sector's moving edges, which the edge gradient adds; both go from one start. The power
phase map descends on (π/2 − ψ)^(3/2) in place of ψ, here on the exact loss and from random starts.
"""

import math

import numpy as np

import fastneuron as fn
from fastneuron.paper.claims import Claim, Findings, around, at_most, extremes, mean
from fastneuron.paper.experiment import Experiment
from fastneuron.paper.theory import TOLERANCE, rate_claim
from fastneuron.plots import draw_spread, look, panels

QUESTION = "What do other gradients do for a complex student of a real teacher?"


def findings(gradients: Experiment) -> Findings:
    edge, autodiff, mapped = (
        gradients.case(name) for name in ("edge gradient", "autodiff", "power phase map")
    )
    samples = f"{edge.setting('data.samples'):,} samples"
    moved = [np.ptp(run["phase"].values) for run in autodiff.runs]
    mapped_starts = mapped.starts.query("fate == 'converged' and not reached_half_pi")
    linear = mapped_starts.query("law == 'exponential'")
    claims = [
        rate_claim("complex-real", edge, f"The edge gradient on {samples}", "ours").answering(
            "the edge gradient"
        ),
        Claim(
            f"Autodiff on {samples}: how far ψ moves",
            "ours",
            "not at all",
            extremes(moved, "seeds"),
            at_most(0),
            headline="how far autodiff moves the phase",
        ),
        Claim(
            "The edge gradient's last loss over autodiff's",
            "ours",
            "autodiff stalls, far above",
            extremes(edge.last("population_loss") / autodiff.last("population_loss"), "seeds"),
            at_most(1e-3),
        ),
        Claim(
            "The power phase map, from the converged starts whose phase it did not throw to π/2",
            "ours",
            "a linear rate: −4η/(3π) a step",
            mean(linear["exponent"], f"of those {len(mapped_starts)} starts"),
            around(-4 * mapped.setting("descent.step_size") / (3 * math.pi), TOLERANCE),
            headline="the power phase map, exponent a step where it is exponential",
        ),
    ]

    figure, (losses, phases) = panels(2)
    for number, (case, cell) in enumerate(gradients.along("case")):
        cell.draw(losses, fit=False, label=case, **look(number))
        phase = np.concatenate([run["phase"].values[fn.start_fates(run) != "dead"] for run in cell.runs])
        steps = cell.runs[0]["step"].values
        draw_spread(phases, steps, math.pi / 2 - phase, band=False, lowest=1e-6, **look(number))
    losses.set(xscale="log", ylim=(1e-13, 1))
    phases.set(xscale="log", yscale="log", xlabel="step $t$", ylabel=r"$\pi/2 - \psi$")
    losses.legend()
    return Findings(claims, figure)
