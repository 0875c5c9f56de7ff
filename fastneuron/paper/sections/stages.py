"""The stages of convergence, from one real trajectory for each teacher, on the exact loss.

An error has settled at the last recorded step at which it exceeds 0.01.
"""

import numpy as np

import fastneuron as fn
from fastneuron.paper.claims import Claim, Findings, Measurement, missing
from fastneuron.paper.experiment import Experiment
from fastneuron.plots import draw_spread, look, panels

QUESTION = "At which step have the phase and the weights settled?"
SETTLED = 0.01
SOURCES = {"real": "Figure 1", "complex": "Figure 4"}


def findings(stages: Experiment) -> Findings:
    figure, axes = panels(2)
    claims = []
    for panel, (teacher, cell) in zip(axes, stages.along("case"), strict=True):
        run = cell.runs[0]
        steps, teacher_weights = run["step"].values, run["teacher_weights"].values @ [1, 1j]
        miss = (run["weights"].values[0] @ [1, 1j] / teacher_weights - 1) * abs(teacher_weights)
        errors = {
            "phase": fn.errors(run)["phase"].values[0],
            "weights along the teacher": np.abs(miss.real),
            "weights across the teacher": np.abs(miss.imag),
        }
        panel.set(xscale="log", yscale="log", xlabel="step $t$", ylabel="error of the parameters")
        for number, (name, error) in enumerate(errors.items()):
            draw_spread(panel, steps, [error], lowest=1e-14, label=name, **look(number))
            step = float(np.max(steps, where=error > SETTLED, initial=0))
            measured = (
                Measurement(step, (step, step), "one start") if step < steps[-1] else missing("not settled")
            )
            subject = f"{teacher.capitalize()} teacher: the step at which the error of the {name} has settled"
            claim = Claim(subject, SOURCES[teacher], "a sketch, without numbers", measured)
            claims.append(claim.answering(f"{teacher} teacher, {name.split()[0]}"))
        panel.set_title(f"{teacher.capitalize()} teacher")
        panel.legend()
    return Findings(claims, figure)
