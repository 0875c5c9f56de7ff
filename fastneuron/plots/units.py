"""The panels that follow each unit of one start of a network."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from fastneuron.analysis.history import HALF_PI, History
from fastneuron.analysis.units import dead_units, unit_errors
from fastneuron.arrays import Flags
from fastneuron.plots.lines import HIGHEST, drawn_rows
from fastneuron.plots.style import GREY, look

MOST_UNITS = 64
_LABELS = {
    "phase": r"phase $\psi$",
    "parameter": "parameter $p$",
    "angle": "angle to the teacher's nearest unit",
    "size": "size",
}
_ON_LINEAR_AXES = ("phase", "parameter")


def unit_panels(run: History) -> list[str]:
    """The names of the quantities that get a panel for this run; none for a single neuron."""
    shown = {
        "phase": "phase" in run,
        "parameter": "parameter" in run and run.spec is not None and run.spec.learns_parameter,
        "angle": "angle" in run.comparison.names,
        "size": True,
    }
    return [name for name, is_known in shown.items() if is_known and run.is_network]


@np.errstate(all="ignore")  # a diverging start
def draw_units(panels: dict[str, Axes], run: History, starts: Flags, kind: str) -> None:
    """Draw the units of the one of `starts` whose last loss is their median. Dead units are grey.

    Only one start is drawn, since the units of different starts do not correspond.
    """
    numbers = np.flatnonzero(starts)
    start = numbers[np.argsort(run.endings.value[numbers])[len(numbers) // 2]]
    one, rows, dead = slice(start, start + 1), drawn_rows(run.steps), dead_units(run)[start]
    units = run.student(one)
    values = dict.fromkeys(_ON_LINEAR_AXES, units.parameter[0]) | {"size": np.abs(units.sizes[0])}
    if "angle" in panels:
        values["angle"] = unit_errors(run, one)["unit_angle"][0]
    largest = np.argsort(-values["size"][run.endings.last_row[start]])[:MOST_UNITS]
    for name, axes in panels.items():
        shown = np.where(np.abs(values[name]) < HIGHEST, values[name], np.nan)[rows]
        if name in _ON_LINEAR_AXES:
            axes.set_yscale("linear")
        else:
            shown[shown <= 0] = np.nan
        for number, unit in enumerate(largest):
            line = {"color": GREY, "linewidth": 0.6, "zorder": 1} if dead[unit] else look(number)
            axes.plot(run.steps[rows], shown[:, unit], **line)
        axes.set(xlabel="step $t$", ylabel=_LABELS[name])
    drawn = f", the largest {len(largest)} of {len(dead):,}" * (len(dead) > len(largest))
    first_name, first = next(iter(panels.items()))
    first.set_title(f"Each unit of start {run.repeats[start]} ({kind}){drawn}")
    keys = {f"{dead.sum():,} dead": Line2D([], [], color=GREY, linewidth=0.6)} if dead.any() else {}
    if first_name == "phase":
        first.set_ylim(-0.05, HALF_PI + 0.05)
        first.set_yticks([0, HALF_PI / 2, HALF_PI], ["0", r"$\pi/4$", r"$\pi/2$"])
    comparison = run.comparison
    # A parameter that scales with its unit's weights need not come to the teacher's value.
    if first_name in _ON_LINEAR_AXES and first_name in comparison.names and not comparison.parameter_degree:
        for target in np.unique(comparison.targets)[:MOST_UNITS]:
            keys["teacher"] = first.axhline(target, color="black", linewidth=0.6)
    if keys:
        first.legend(keys.values(), keys)
