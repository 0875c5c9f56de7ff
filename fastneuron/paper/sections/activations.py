"""Does the slowdown belong to complex neurons, to zReLU, or to anything that a student has to spare?
Nothing here is in the paper, and nothing is proved. All runs are at d = 2.

The first two rows ask whether the paper's t⁻³ comes from taking the real part. A zReLU neuron learns a
teacher of phase π/2. The real part of its output fades to 0 towards that edge, so the loss is cubic in π/2
− ψ, and the phase creeps. With complex labels the output jumps at the edge, the loss is linear in π/2 − ψ,
and the phase should arrive in finitely many steps. If both rows agree, the real part is the cause. The
second is on samples, whose edge window rounds the kink that the true loss has at the teacher.

In the rows marked “width”, two units with output weights held at ½ learn one, and so must merge. Their gap
δ costs δ³ for a ramp with a kink and δ⁴ for a smooth curve, which suggests t⁻³ and t⁻². So a spare unit can
give t⁻³ with either kind of labels. In the rows marked “parameter”, one unit learns a p whose right value
is 0.

Real units descend on the exact loss. Their outputs have no imaginary part here, so complex labels would
make the same run. Complex units descend on samples, and zReLU's phase is held at π/2.
"""

import math

from fastneuron.paper.claims import Claim, Findings, around, exponent_of
from fastneuron.paper.experiment import Experiment
from fastneuron.paper.theory import TOLERANCE
from fastneuron.plots import look, panels

QUESTION = "Does the slowdown come from zReLU, or from anything that a student has to spare?"

# The exponents that the cost of a gap suggests, for the cases of real units.
POWERS = {f"{name}, width": -3 for name in ("relu", "leaky_relu")}
POWERS |= {f"{name}, width": -2 for name in ("erf", "tanh", "softplus", "gelu", "square")}
_SPARE = {"width": "unit", "parameter": "parameter"}  # by the end of a case's name
_WRITTEN = {-3: "t⁻³", -2: "t⁻²"}


def findings(real_part: Experiment, real: Experiment, complex_units: Experiment) -> Findings:
    figure, axes = panels(2 + complex_units.results.sizes["data.labels"], sharey=True)
    for number, (labels, cell) in enumerate(real_part.along("data.labels")):
        cell.draw(axes[0], label=f"{labels} labels", **look(number))
    claims = _on_the_real_part(*(real_part.at("data.labels", labels) for labels in ("real", "complex")))
    titles = ["zReLU's phase goes to π/2"]
    groups = [("real units", "either labels", real)]
    groups += [
        ("complex units", f"{labels} labels", cells) for labels, cells in complex_units.along("data.labels")
    ]
    for panel, (units, labels, cells) in zip(axes[1:], groups, strict=True):
        titles.append(f"{units.capitalize()}, {labels}")
        for number, (case, cell) in enumerate(cells.along("case")):
            cell.draw(panel, fit=False, band=False, label=case, **look(number))
            claim = _law(f"{case}; {units}, {labels}", cell, POWERS.get(case) if cells is real else None)
            claims.append(claim.answering(f"{units}, with a spare {_SPARE[case.rpartition(', ')[2]]}"))
    for panel, title in zip(axes, titles, strict=True):
        panel.set(xscale="log", title=title, ylabel="", ylim=(1e-14, 10))
        panel.legend()
    axes[0].set_ylabel("population loss, or else test loss")
    return Findings(claims, figure)


def _on_the_real_part(real: Experiment, whole: Experiment) -> list[Claim]:
    """The claims that t⁻³ shows with real labels, and a linear rate with complex ones."""
    linear_rate = 2 * math.log(1 - whole.setting("descent.step_size"))
    return [
        _law("zrelu, phase; real labels", real, -3).answering("zReLU's phase, real labels"),
        Claim(
            "zrelu, phase; complex labels",
            "ours",
            "without the real part, no t⁻³: a linear rate of 2·ln(1 − η) a step",
            exponent_of(whole.rate, "exponential"),
            around(linear_rate, TOLERANCE),
            headline="zReLU's phase, complex labels",
        ),
    ]


def _law(subject: str, cell: Experiment, power: int | None) -> Claim:
    """The claim that a cell follows this power of t, or with None, just its measured law."""
    if power is None:
        return Claim(subject, "open", "", exponent_of(cell.rate))
    return Claim(subject, "ours", _WRITTEN[power], exponent_of(cell.rate, "power"), around(power, TOLERANCE))
