"""One run: its loss with the fitted laws, and the errors of its parameters."""

import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fastneuron.analysis.history import History
from fastneuron.analysis.laws import EXPONENTIAL, PLATEAU, POWER
from fastneuron.analysis.quantities import error_names, errors_of
from fastneuron.analysis.rate import Rate, curve_name
from fastneuron.analysis.records import Stages
from fastneuron.analysis.subjects import Subject
from fastneuron.arrays import Flags
from fastneuron.plots.lines import MedianCurve, draw_law, draw_others, is_averaged, shown_starts
from fastneuron.plots.style import literal, look, panel_grid
from fastneuron.plots.units import draw_units, unit_panels
from fastneuron.spec.tables import Units


def run_figure(subject: Subject, rate: Rate, table: Stages) -> Figure:
    """A panel for the loss, one for the errors if there is a teacher, and some for a network's units.

    `table` has the law of each start.
    """
    run = subject.run
    has_errors, of_units = bool(error_names(run)), unit_panels(run)
    figure, axes = panel_grid(1 + has_errors + len(of_units), sharex=True)
    axes[0].set_xscale("linear" if rate.law == EXPONENTIAL else "log")
    for panel in axes:
        panel.set_yscale("log")
    starts, fate = shown_starts(subject)
    # A median over starts with different laws would follow none of them.
    groups = {law: table["law"] == law for law in rate.groups} or {fate: starts}
    _draw_curves(axes[0], subject, rate, groups)
    kind = max(groups, key=lambda name: groups[name].sum())
    if has_errors:
        _draw_errors(axes[1], run, groups[kind], kind)
    if of_units:
        draw_units(dict(zip(of_units, axes[1 + has_errors :], strict=False)), run, groups[kind], kind)
    for panel in axes:
        panel.tick_params(labelbottom=True)
    if rate.law == EXPONENTIAL and rate.window:
        axes[0].set_xlim(0, min(1.2 * np.nanmax(table["last"][table["law"] == EXPONENTIAL]), run.steps[-1]))
    figure.suptitle("\n".join(textwrap.wrap(_title(run), int(16 * figure.get_figwidth()))), fontsize="medium")
    return figure


def _counted(starts: Flags, kind: str) -> str:
    return f"{starts.sum():,} {kind} start{'s' * int(starts.sum() > 1)}"


def _draw_curves(axes: Axes, subject: Subject, rate: Rate, groups: dict[str, Flags]) -> None:
    """Draw the median loss of each group of starts, the other starts, and the fitted laws and floors."""
    for number, (kind, starts) in enumerate(groups.items()):
        label = _counted(starts, kind) + ": median, middle 80%" * int(starts.sum() > 1 and not number)
        MedianCurve.of_subject(subject, starts).draw(axes, label=label, linewidth=2.2, **look(number))
    shown = np.any(list(groups.values()), axis=0)
    if not shown.all():
        draw_others(axes, subject, ~shown)
    for group in rate.groups.values() or [rate]:
        draw_law(axes, group, subject.lowest, label=_law_label(group))
    if rate.window:
        axes.axvspan(*rate.window, color="0.94", zorder=0, label="median fitted range")
    for group in rate.groups.values() or [rate]:
        _draw_floor(axes, group)
    averaged = ", mean between rows" * is_averaged(subject, shown)
    axes.set(xlabel="step $t$", ylabel=literal(curve_name(rate.loss)) + averaged)
    if np.isfinite(axes.dataLim.ymax):
        axes.set_ylim(top=max(axes.get_ylim()[1], 3 * axes.dataLim.ymax))
    axes.legend(title=None if rate.window else f"law {rate.law}")


def _draw_floor(axes: Axes, rate: Rate) -> None:
    """Draw a floor as a line, and the interval of a floor or plateau as a bar where the curves end."""
    if rate.floor is None or rate.floor_interval is None:
        return
    if rate.law != PLATEAU:
        axes.axhline(rate.floor, color="0.3", linewidth=0.6, label=f"floor: {rate.floor_text()}")
    margins = np.abs(np.subtract(rate.floor_interval, rate.floor))[:, None]
    end = rate.window[1] if rate.window else axes.dataLim.xmax
    axes.errorbar(end, rate.floor, margins, color="black", elinewidth=0.9, capsize=2.5, linestyle="none")


def _draw_errors(axes: Axes, run: History, starts: Flags, kind: str) -> None:
    """Draw the median error of each kind of parameter, over these starts of that `kind`."""
    for number, (name, error) in enumerate(errors_of(run).items()):
        MedianCurve.of(run.steps, error.__getitem__, starts, 1e-14).draw(axes, label=name, **look(number))
    axes.set(xlabel="step $t$", ylabel="error of the parameters" + ", over units" * run.is_network)
    axes.legend(title=_counted(starts, kind))


def _law_label(rate: Rate) -> str:
    exponent = rate.exponent_text().replace("-", "−")
    basis = f"{rate.fitted:,} start{'s' * (rate.fitted > 1)}"
    if rate.law == POWER:
        return f"$C(t + t_0)^p$, from {basis}:\n$p$ = {exponent}"
    if rate.law == EXPONENTIAL:
        return f"$Ce^{{kt}}$, from {basis}:\n$k$ = {exponent}"
    return f"plateau, from {basis}:\n{rate.floor_text()}" if rate.law == PLATEAU else rate.law


def _title(run: History) -> str:
    """The run's student, teacher, data and optimizer in one line."""
    if (spec := run.spec) is None:
        return ""
    data = spec.data
    kind, width = _kind(spec.student), spec.student.width
    student = f"network of {width} {kind} unit{'s' * (width != 1)}" if width else f"{kind} student"
    source = {
        "fixed": f"{data.samples:,} samples",
        "fresh": f"{data.samples:,} fresh samples a step",
        "population": "exact gradients",
    }[data.mode]
    teacher = "labels from a file"
    if spec.teacher:
        network = spec.teacher.kind == "network"
        teacher = "network teacher" if network else f"{_kind(spec.teacher)} teacher"
        teacher += f" of {_kind(spec.teacher)} units" * bool(network and spec.teacher.activation)
    labels = ", complex labels" * data.has_complex_labels
    optimizer = f", {spec.descent.optimizer}" * (spec.descent.optimizer != "gd")
    title = f"{student}, {teacher}{labels}, d = {data.dim}, {source}{optimizer}"
    # A name or a formula keeps its small letters, as in the spec.
    return title if spec.student.activation and not width else title.capitalize()


def _kind(table: Units) -> str:
    """The name of a table's units: their activation if the spec gives one, or else "real" or "complex"."""
    return table.activation or ("complex" if table.is_complex else "real")
