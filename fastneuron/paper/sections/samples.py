"""What n fixed samples do to the laws, at d = 1, with a new data set for each seed.

The law t⁻³ has ended at the last recorded step at which the exact loss of the iterates is under three
times π²/(3η³t³).
"""

import numpy as np
import xarray
from matplotlib.axes import Axes

import fastneuron as fn
from fastneuron.paper.claims import (
    Claim,
    Findings,
    Floats,
    Measurement,
    around,
    at_most,
    geometric_mean,
    power_of,
)
from fastneuron.paper.experiment import Experiment
from fastneuron.paper.theory import CUBIC_CONSTANT, ROUNDING
from fastneuron.plots import GREY, dots, draw_scaling, look, panels

QUESTION = "What do n fixed samples do to the laws?"
DEPARTED = 3
FLOOR_CONSTANT = 0.1


def findings(finite: Experiment, floors: Experiment) -> Findings:
    figure, axes = panels(2, 2)
    claims = _where_the_law_ends(finite, axes[1]) + _floor(floors, axes[3])
    for panel, cells, title in ((axes[0], finite.at("data.noise", 0), "Real"), (axes[2], floors, "Complex")):
        for number, (samples, cell) in enumerate(cells.along("data.samples")):
            cell.draw(panel, fit=False, band=False, label=f"$n$ = {samples:,}", **look(number))
        panel.set(xscale="log", title=f"{title} teacher, no noise: medians")
        panel.legend()
    return Findings(claims, figure)


def _law_end(run: xarray.Dataset, step_size: float) -> float:
    """The last recorded step at which the first start's loss is still near the t⁻³ law."""
    steps = run["step"].values
    within = run["population_loss"].values[0] * (step_size * steps) ** 3 < DEPARTED * CUBIC_CONSTANT
    return float(max(steps[within][-1], 1))


def _typical(values: Floats) -> Measurement:
    """The geometric mean of `values[size, seed]`, with its interval over the seeds."""
    return geometric_mean(np.exp(np.log(values).mean(axis=0)), "seeds")


def _where_the_law_ends(finite: Experiment, axes: Axes) -> list[Claim]:
    """Draw how the end of t⁻³ grows with n at each label noise, and return the claims about it."""
    steps, step_size = finite.setting("descent.steps"), finite.setting("descent.step_size")
    claims, ends, keys = [], {}, {}
    for number, (noise, cells) in enumerate(finite.along("data.noise")):
        ends[noise] = np.array(
            [[_law_end(run, step_size) for run in cell.runs] for _, cell in cells.along("data.samples")]
        )
        # A run that never left the law would leave it later than any that did.
        censored = np.where(ends[noise] < steps, ends[noise], np.inf)
        labels = {key: cells.results[key].values for key in ("data.samples", "seed")}
        scaling = fn.fit_scaling(cells.results, xarray.DataArray(censored, labels), "data.samples")
        keys[f"noise {noise:g}"] = draw_scaling(axes, scaling, **dots(number))
        slope = power_of(scaling)
        if unended := int(np.isinf(censored).sum()):
            slope = slope._replace(basis=f"{slope.basis}; {unended} runs never left the law")
        subject = f"Label noise {noise:g}: the p of (the step where t⁻³ ends) ∝ n^p"
        if noise == 0:
            claim = Claim(subject, "ours", "it ends as π/2 − ψ nears 1/n: p = 1", slope, around(1, 0.5))
            claims.append(claim.answering("without noise, t⁻³ ends at a step ∝ n^p, with p"))
            continue
        sooner = _typical(ends[noise] / ends[0])
        claims += [
            Claim(subject, "open", "", slope),
            Claim(
                f"Label noise {noise:g}: that step over the one without noise",
                "ours",
                "sooner",
                sooner,
                at_most(1),
            ),
        ]
    axes.set(xlabel="samples $n$", ylabel="the step where $t^{-3}$ ends", title="Real teacher: medians")
    axes.legend(keys.values(), keys)
    return claims


def _floor(floors: Experiment, axes: Axes) -> list[Claim]:
    """Draw how a complex teacher's floor falls with n, and return the claims about it."""
    samples = floors.results["data.samples"].values
    last = np.maximum([cell.last("population_loss") for _, cell in floors.along("data.samples")], ROUNDING)
    scaling = fn.fit_scaling(floors.results, "last_loss", "data.samples")
    draw_scaling(axes, scaling, label="medians, with 95% intervals")
    axes.plot(samples, FLOOR_CONSTANT / samples, color=GREY, linestyle="--", label=f"${FLOOR_CONSTANT}/n$")
    axes.set(xlabel="samples $n$", title="Complex teacher: the sampling floor")
    axes.legend()
    subject = f"Complex teacher, n from {samples[0]:,} to {samples[-1]:,}"
    return [
        Claim(
            f"{subject}: the p of floor ∝ n^p",
            "ours",
            "p = −1",
            power_of(scaling),
            around(-1, 0.25),
            headline="a complex teacher leaves a floor ∝ n^p, with p",
        ),
        Claim(
            f"{subject}: floor·n",
            "ours",
            f"of the order of {FLOOR_CONSTANT}",
            _typical(samples[:, None] * last),
            (FLOOR_CONSTANT / 10, FLOOR_CONSTANT * 10),
        ),
    ]
