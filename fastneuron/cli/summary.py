"""The summary that `fastneuron run` prints when a run or a sweep has ended."""

import shlex
from collections.abc import Mapping
from typing import TYPE_CHECKING

from fastneuron.exceptions import BadInput

if TYPE_CHECKING:
    from fastneuron.single_run import RunReport
    from fastneuron.sweep.running import SweepReport

_FEWEST_FOR_A_CHANCE = 50  # starts; the interval of fewer says little
_LARGEST_FITTED = 200_000_000  # bytes; fitting a larger file is left to `fastneuron rate`


def counted(counts: Mapping[str, int]) -> str:
    """The counts that are not 0 as text, such as "6 finished, 2 diverged"."""
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)


def amount(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def run_summary(report: "RunReport") -> str:
    size = f"{amount(report.spec.repeats, 'start')} of {amount(report.spec.descent.steps, 'step')}"
    outcomes, rate_lines = _fitted(report)
    lines = {"Outcome": f"{counted(outcomes)} ({size})"} | rate_lines
    if report.steps:
        lines["Speed"] = _speed(report)
    return _aligned(lines | {"File": str(report.path)})


def _speed(report: "RunReport") -> str:
    seconds = report.seconds - report.compile_seconds
    samples = f", {report.samples / seconds:.3g} sample-steps/s" if report.samples else ""
    where = amount(report.threads, "thread") if report.device_name == "cpu" else report.device_name
    if report.ranks > 1:
        where = f"{report.ranks} ranks × {where}"
    compiled = f" (after {report.compile_seconds:.1f} s of compiling)" if report.compile_seconds else ""
    return f"{seconds:.1f} s on {where}{compiled}: {report.steps / seconds:,.0f} steps/s{samples}"


def _fitted(report: "RunReport") -> tuple[dict[str, int], dict[str, str]]:
    """Fit the run's file. Return the starts counted by outcome, and the lines on fates and rates by label."""
    from fastneuron.analysis import fit_rate

    outcomes = dict(report.outcomes)
    if report.path.stat().st_size > _LARGEST_FITTED:
        return outcomes, {"Rate": f"fastneuron rate {shlex.quote(str(report.path))}"}
    try:
        rate = fit_rate(report.path)
    except BadInput as error:  # the run itself is done
        return outcomes, {"Rate": f"not fitted: {error}"}
    # A start whose loss has exploded did not finish, even if the engine never had to stop it.
    outcomes["finished"] -= rate.fates["diverged"] - outcomes["diverged"]
    outcomes["diverged"] = rate.fates["diverged"]
    laws = [rate.law_text()]
    if rate.groups:
        laws = ["mixed", *(group.law_text() for group in rate.groups.values())]
    lines = {"Starts": rate.fates_text(), "Rate": "\n".join(laws)}
    if rate.earlier:
        lines["Before"] = "\n".join(rate.earlier_texts())
    if len(rate.laws) > 1:
        lines["Laws"] = rate.laws_text()
    if rate.starts >= _FEWEST_FOR_A_CHANCE:
        lines["Chance"] = f"{rate.share_text()} that a start converges"
    if rate.units:
        lines["Units"] = rate.units_text()
    if rate.causes:
        lines["Note"] = "\n".join(rate.causes)
    return outcomes, lines


def sweep_summary(report: "SweepReport") -> str:
    counts = {"already done" if action == "nothing" else action: n for action, n in report.actions.items()}
    folder = str(report.sweep.folder)
    return _aligned(
        {
            "Cells": f"{counted(counts | {'failed': len(report.failures)})}, in {report.seconds:.1f} s",
            "Folder": folder,
            "Rates": f"fastneuron rate {shlex.quote(folder)}",
        }
    )


def _aligned(lines: Mapping[str, str]) -> str:
    """Each text after its label, with any further lines of a text indented to match."""
    return "\n".join(f"{name + ':':9}{text}".replace("\n", "\n" + " " * 9) for name, text in lines.items())
