"""A complex student learns a real teacher with each optimizer, on the exact loss at d = 1. Nothing here
is proved.

The slowdown comes from the phase, whose gradient vanishes as (π/2 − ψ)². A step that throws the phase to
π/2 ends it, because the student is then a ReLU for good. So the starts that were thrown are fitted apart
from the others. The same throw is a failure on a complex teacher.

For the others, a sketch: momentum μ acts on so slow a motion like a step of η/(1 − μ), which changes the
constant and keeps t⁻³. Adam divides by a memory of the gradient that fades as β₂^(t/2), so its step grows,
and the loss should fall by about 1.5·ln β₂ a step, which is −0.0015 here. Under a constant step it may
later throw the loss back up to a level, so each group also has a row for when it first got low.
"""

import numpy as np

import fastneuron as fn
from fastneuron.paper.claims import Claim, Findings, exponent_of, median, share
from fastneuron.paper.experiment import Experiment
from fastneuron.plots import draw_spread, look, panels

QUESTION = "Do momentum and Adam end the slowdown?"
LEVEL = 1e-9
LOWEST = 1e-20  # This exact loss is accurate down to here.


def findings(optimizers: Experiment) -> Findings:
    figure, axes = panels(2, sharey=True)
    claims, groups = [], {"not thrown": False, "thrown to π/2": True}
    for number, (case, cell) in enumerate(optimizers.along("case")):
        run, name = cell.runs[0], f"{case}, η = {cell.setting('descent.step_size'):g}"
        converged, thrown = fn.start_fates(run) == "converged", (run["phase"] == np.pi / 2).any("step").values
        subject = f"{name}: the share of converged starts whose phase was thrown to π/2"
        claims.append(Claim(subject, "open", "", share(thrown[converged], "converged starts")))
        for panel, (group, was_thrown) in zip(axes, groups.items(), strict=True):
            if (starts := converged & (thrown == was_thrown)).any():
                own = run.isel(repeat=starts)
                steps = median(fn.hitting_times(own, LEVEL).fillna(np.inf), "starts")
                rate = Claim(f"{name}, {group}: the rate", "open", "", exponent_of(fn.fit_rate(own)))
                claims += [
                    rate.answering(f"{case}, phase {group} ({starts.sum()} starts)"),
                    Claim(f"{name}, {group}: the first row at a loss of {LEVEL:g}", "open", "", steps),
                ]
                label = f"{name} ({starts.sum()})"
                losses = own["population_loss"].values
                draw_spread(
                    panel, own["step"], losses, lowest=LOWEST, band=False, label=label, **look(number)
                )
    for panel, group in zip(axes, groups, strict=True):
        panel.set(xscale="log", yscale="log", xlabel="step $t$", title=f"Converged starts, {group}")
        panel.legend()
    axes[0].set_ylabel("population loss")
    return Findings(claims, figure)
