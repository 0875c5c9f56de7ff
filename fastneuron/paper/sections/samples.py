"""What n fixed samples do to the laws, at d = 1, with a new data set for each seed.

The law t⁻³ has ended at the last recorded step at which the exact loss of the iterates is under three
times π²/(3η³t³).
"""

import numpy as np
import xarray
from matplotlib.axes import Axes

from fastneuron.paper.claims import Claim, Findings, Floats, Measured, around, at_most, geometric_mean, mean
from fastneuron.paper.experiment import Experiment
from fastneuron.paper.theory import CUBIC_CONSTANT, ROUNDING
from fastneuron.plots import GREY, dots, look, panels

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
    steps = run["step"].values
    within = run["population_loss"].values[0] * (step_size * steps) ** 3 < DEPARTED * CUBIC_CONSTANT
    return float(max(steps[within][-1], 1))


def _slope(samples: Floats, values: Floats, seeds: str = "seeds") -> Measured:
    """The p of `values[size, seed]` ∝ n^p. A seed's data sets contain each other, so a seed counts once."""
    return mean(np.polyfit(np.log(samples), np.log(values), 1)[0], seeds)


def _level(values: Floats) -> Measured:
    return geometric_mean(np.exp(np.log(values).mean(axis=0)), "seeds")


def _by_seed(axes: Axes, samples: Floats, values: Floats, number: int, label: str) -> None:
    """`values[size, seed]`, and the line through their geometric means."""
    axes.loglog(samples, values, alpha=0.35, **dots(number))
    axes.plot(samples, np.exp(np.log(values).mean(axis=1)), label=label, **look(number))
    axes.set_xlabel("samples $n$")


def _where_the_law_ends(finite: Experiment, axes: Axes) -> list[Claim]:
    samples, steps = finite.results["data.samples"].values, finite.setting("descent.steps")
    claims, ends = [], {}
    for number, (noise, cells) in enumerate(finite.along("data.noise")):
        ends[noise] = np.array(
            [
                [_law_end(run, finite.setting("descent.step_size")) for run in cell.runs]
                for _, cell in cells.along("data.samples")
            ]
        )
        _by_seed(axes, samples, ends[noise], number, f"noise {noise:g}")
        unended = int(np.sum(ends[noise] == steps))
        over = f"seeds ({unended} runs never left the law, and count as ending last)" if unended else "seeds"
        slope = _slope(samples, ends[noise], over)
        subject = f"Label noise {noise:g}: the p of (the step where t⁻³ ends) ∝ n^p"
        if noise == 0:
            claims.append(
                Claim(subject, "ours", "it ends as π/2 − ψ nears 1/n: p = 1", slope, around(1, 0.5))
            )
            continue
        sooner = _level(ends[noise] / ends[0])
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
    axes.set(ylabel="the step where $t^{-3}$ ends", title="Real teacher: each seed, and the mean")
    axes.legend()
    return claims


def _floor(floors: Experiment, axes: Axes) -> list[Claim]:
    samples = floors.results["data.samples"].values
    last = np.maximum([cell.last("population_loss") for _, cell in floors.along("data.samples")], ROUNDING)
    _by_seed(axes, samples, last, 0, "each seed, and the mean")
    axes.plot(samples, FLOOR_CONSTANT / samples, color=GREY, linestyle="--", label=f"${FLOOR_CONSTANT}/n$")
    axes.set(ylabel="last population loss", title="Complex teacher: the sampling floor")
    axes.legend()
    subject = f"Complex teacher, n from {samples[0]:,} to {samples[-1]:,}"
    return [
        Claim(
            f"{subject}: the p of floor ∝ n^p",
            "ours",
            "p = −1",
            _slope(samples, last),
            around(-1, 0.25),
        ),
        Claim(
            f"{subject}: floor·n",
            "ours",
            f"of the order of {FLOOR_CONSTANT}",
            _level(samples[:, None] * last),
            (FLOOR_CONSTANT / 10, FLOOR_CONSTANT * 10),
        ),
    ]
