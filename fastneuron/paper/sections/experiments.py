"""The paper's experiments: 7,000 training and 3,000 test samples, with full-batch steps of 0.1.

The two students share each start's weights. Pairs in which either start failed are left out. With a
constant step and so few samples, a loss that “vanishes” may stop at a small floor; the test is the gap.
"""

import numpy as np

import fastneuron as fn
from fastneuron.paper.claims import Claim, Findings, at_least, geometric_mean
from fastneuron.paper.experiment import Experiment
from fastneuron.paper.theory import ROUNDING
from fastneuron.plots import draw_spread, look, panels

QUESTION = "In the paper's experiments, does the student of the teacher's own kind end lower?"
PREDICTED = {"real": "the real student is faster", "complex": "only the complex student's loss vanishes"}
LEAST_GAP = 10


def findings(experiments: Experiment) -> Findings:
    figure, axes = panels(2, 2)
    cells = [
        (case, teacher, cell)
        for case, cases in experiments.along("case")
        for teacher, cell in cases.along("teacher.kind")
    ]
    claims = []
    for panel, (case, teacher, cell) in zip(axes, cells, strict=True):
        runs = {student: its.runs[0] for student, its in cell.along("student.kind")}
        sound = np.all(
            [np.isin(fn.start_fates(run), ("converged", "undecided")) for run in runs.values()], axis=0
        )
        losses = {student: run["test_loss"].values[sound] for student, run in runs.items()}
        other = "complex" if teacher == "real" else "real"
        ratios = losses[other][:, -1] / np.maximum(losses[teacher][:, -1], ROUNDING)
        claims.append(
            Claim(
                f"{teacher.capitalize()} teacher, {case}: the {other} student's last test loss over the "
                f"{teacher} student's (taken as at least {ROUNDING:g})",
                "Figures 3 and 5",
                PREDICTED[teacher],
                geometric_mean(ratios, "pairs of starts"),
                at_least(LEAST_GAP),
                headline=f"{teacher} teacher, the other student's test loss over the {teacher} one's",
            )
        )
        panel.set(
            yscale="log",
            xlabel="step $t$",
            ylabel="test loss",
            title=f"{teacher.capitalize()} teacher, {case}",
        )
        if sound.any():
            for number, (student, loss) in enumerate(losses.items()):
                steps = runs[student]["step"].values
                draw_spread(panel, steps, loss, lowest=ROUNDING, label=f"{student} student", **look(number))
            panel.legend()
    return Findings(claims, figure)
