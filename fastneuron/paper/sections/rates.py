"""Each learner against each teacher, on the exact loss, in the settings of the theorems."""

import math

import fastneuron as fn
from fastneuron.paper.claims import Claim, Findings, around, at_least, extremes, power_of
from fastneuron.paper.experiment import Experiment
from fastneuron.paper.theory import CUBIC_CONSTANT, PAIRS, TOLERANCE, network_bound, rate_claim
from fastneuron.plots import draw_scaling, look, panels

QUESTION = "How fast does each kind of neuron learn each kind of teacher?"


def findings(rates: Experiment, constant_step: Experiment) -> Findings:
    cubic, near, beyond = (rates.case(name) for name in ("complex-real", "complex-real-near", "real-complex"))
    time = cubic.setting("descent.step_size") * cubic.setting("descent.steps")
    near_time = near.setting("descent.step_size") * near.setting("descent.steps")
    bound = network_bound(float(beyond.runs[0]["teacher_phase"]))
    # Many starts fail on a complex teacher, and the lower quartile is clear of them.
    stalls = fn.fit_scaling(constant_step.results, "floor", "descent.step_size", quantile=0.25)
    claims = [
        rate_claim("real-real", rates.case("real-real"), "Real student, real teacher", "Lemma 5").answering(
            PAIRS["real-real"]
        ),
        rate_claim(
            "complex-real", cubic, "Complex student, real teacher: random starts", "Theorem 1"
        ).answering(PAIRS["complex-real"]),
        rate_claim("complex-real", near, "The same from below: starts near the teacher", "Theorem 6"),
        Claim(
            "Loss·(ηt)³ at the last step, from every random start that converged",
            "ours",
            "π²/3",
            extremes(cubic.last("population_loss", "converged") * time**3, "starts"),
            around(CUBIC_CONSTANT, TOLERANCE),
        ),
        Claim(
            "Loss·(ηt)³ at the last step, from every start near the teacher",
            "Theorem 6",
            "it does not vanish; ours: π²/3",
            extremes(near.last("population_loss") * near_time**3, "starts"),
            around(CUBIC_CONSTANT, TOLERANCE),
        ),
        Claim(
            "(π/2 − ψ)·ηt at the last step",
            "ours",
            "π",
            extremes((math.pi / 2 - cubic.last("phase", "converged")) * time, "starts"),
            around(math.pi, TOLERANCE),
        ),
        rate_claim(
            "complex-complex", rates.case("complex-complex"), "Complex student, complex teacher", "Theorem 2"
        ).answering(PAIRS["complex-complex"] + ", under a vanishing step"),
        Claim(
            "The same under a constant step η: the p of plateau ∝ η^p",
            "ours",
            "a stall at O(η): p = 1",
            power_of(stalls),
            around(1, 0.25),
        ),
        Claim(
            "Real student, complex teacher: the last loss",
            "Theorem 4",
            "a positive floor; ours: at least F(1 − F)/8",
            extremes(beyond.last("population_loss"), "starts"),
            at_least(bound),
            headline=PAIRS["real-complex"] + ", the median last loss",
        ),
    ]

    figure, axes = panels(3, 2)
    for panel, (pair, title) in zip(axes, PAIRS.items(), strict=False):
        rates.case(pair).draw(panel, **look(0))
        panel.set(xscale="linear" if pair == "real-real" else "log", title=title.capitalize())
    steps = near.runs[0]["step"].values[1:]
    scaled = near.runs[0]["population_loss"].values[:, 1:] * (near.setting("descent.step_size") * steps) ** 3
    axes[4].loglog(steps, scaled.T, color="0.4", linewidth=0.8)
    axes[4].axhline(CUBIC_CONSTANT, label=r"$\pi^2/3$", **look(1))
    axes[4].set(xlabel="step $t$", ylabel=r"loss $\cdot\,(\eta t)^3$", title="Starts near a real teacher")
    axes[4].set_ylim(bottom=1e-3)
    axes[4].legend()
    draw_scaling(axes[5], stalls)
    axes[5].set(xlabel=r"constant step $\eta$", ylabel="plateau", title="The stall near a complex teacher")
    return Findings(claims, figure)
