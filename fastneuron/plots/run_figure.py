"""One run: its loss with the fitted law, and the errors of its parameters."""

import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fastneuron.analysis.curves import Flags
from fastneuron.analysis.fates import fates_of
from fastneuron.analysis.history import History
from fastneuron.analysis.laws import EXPONENTIAL, PLATEAU, POWER
from fastneuron.analysis.rate import Rate
from fastneuron.plots.lines import draw_errors, draw_failed, draw_law, draw_spread
from fastneuron.plots.style import GREY, look, panels


def run_figure(run: History, rate: Rate) -> Figure:
    has_errors = run.is_neuron and "teacher_weights" in run
    figure, axes = panels(1 + has_errors, sharex=True)
    axes[0].set_xscale("linear" if rate.law == EXPONENTIAL else "log")
    for panel in axes:
        panel.set_yscale("log")
    starts, kind = shown_starts(run)
    _draw_loss(axes[0], run, rate, starts, kind)
    if has_errors:
        draw_errors(axes[1], run, starts)
    if rate.law == EXPONENTIAL and rate.window:
        axes[0].set_xlim(0, min(1.5 * rate.window[1], run.steps[-1]))
    figure.suptitle("\n".join(textwrap.wrap(_title(run), 55 * len(axes))), fontsize="medium")
    return figure


def shown_starts(run: History) -> tuple[Flags, str]:
    """The converged starts; if there are none, those of the most hopeful fate."""
    fates = fates_of(run)
    kind = next(
        f for f in ("converged", "undecided", "stalled", "collapsed", "dead", "diverged") if f in fates
    )
    return fates == kind, kind


def _draw_loss(axes: Axes, run: History, rate: Rate, starts: Flags, kind: str) -> None:
    count = int(starts.sum())
    label = f"{count:,} {kind} starts:\nmedian, middle 80%" if count > 1 else f"1 {kind} start"
    steps, losses = run.curve(rate.loss, starts)
    draw_spread(axes, steps, losses, lowest=run.rounding(rate.loss), label=label, linewidth=2.2, **look(0))
    if others := len(starts) - count:
        label = f"{others:,} other start{'s' * (others > 1)}"
        draw_failed(axes, run.steps, run.loss(rate.loss)[~starts], label)
    draw_law(axes, rate, linestyle="--", label=_law_label(rate))
    if rate.window:
        axes.axvspan(*rate.window, color="0.94", zorder=0, label="fitted range")
    if rate.floor and rate.law != PLATEAU:
        axes.axhline(rate.floor, color=GREY, linestyle=":", label=f"floor: {rate.floor:.3g}")
    averaged = ", mean between rows" if run.oscillates(rate.loss, starts) else ""
    axes.set(xlabel="step $t$", ylabel=f"{rate.loss} loss{averaged}")
    if np.isfinite(axes.dataLim.ymax):
        axes.set_ylim(top=max(axes.get_ylim()[1], 3 * axes.dataLim.ymax))
    axes.legend(title=None if rate.window else "law undetermined", title_fontsize="small")


def _law_label(rate: Rate) -> str:
    exponent = rate.exponent_text().replace("-", "−")
    if rate.law == POWER:
        return f"fit of $C(t + t_0)^p$:\n$p$ = {exponent}"
    if rate.law == EXPONENTIAL:
        return f"fit of $Ce^{{kt}}$:\n$k$ = {exponent}"
    return f"plateau at {rate.floor:.3g}" if rate.law == PLATEAU else rate.law


def _title(run: History) -> str:
    if (spec := run.spec) is None:
        return ""
    data = spec.data
    student = (
        f"network of width {spec.student.width}" if spec.student.width else f"{spec.student.kind} student"
    )
    source = {
        "fixed": f"{data.samples:,} samples",
        "fresh": f"{data.samples:,} fresh samples a step",
        "population": "exact gradients",
    }[data.mode]
    teacher = f"{spec.teacher.kind} teacher" if spec.teacher else "labels from a file"
    return f"{student}, {teacher}, d = {data.dim}, {source}".capitalize()
