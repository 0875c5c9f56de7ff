"""The stages of convergence, from one real trajectory for each teacher, on the exact loss.

An error has settled at the last recorded step at which it exceeds 0.01.
"""

import numpy as np

from fastneuron.analysis.history import History
from fastneuron.paper.claims import Claim, Findings, Measured, missing
from fastneuron.paper.experiment import Experiment
from fastneuron.plots.lines import draw_errors, drawn_rows, parameter_errors
from fastneuron.plots.style import panels

SETTLED = 0.01
SOURCES = {"real": "Figure 1", "complex": "Figure 4"}


def findings(stages: Experiment) -> Findings:
    figure, axes = panels(2)
    claims = []
    for panel, (teacher, cell) in zip(axes, stages.along("case"), strict=True):
        run, start = History(cell.runs[0]), np.array([True])
        panel.set(xscale="log", yscale="log", title=f"{teacher.capitalize()} teacher")
        draw_errors(panel, run, start)
        steps = run.steps[drawn_rows(run.steps)]
        for name, (error,) in parameter_errors(run, start).items():
            step = float(np.max(steps, where=error > SETTLED, initial=0))
            measured = (
                Measured(step, (step, step), "one start") if step < steps[-1] else missing("not settled")
            )
            subject = f"{teacher.capitalize()} teacher: the step at which the error of the {name} has settled"
            claims.append(Claim(subject, SOURCES[teacher], "a sketch, without numbers", measured))
    return Findings(claims, figure)
