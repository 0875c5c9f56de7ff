"""What a finished run prints."""

import shlex
from collections.abc import Mapping
from typing import TYPE_CHECKING

from fastneuron.errors import BadInput

if TYPE_CHECKING:
    from fastneuron.single_run import RunReport
    from fastneuron.sweep.running import SweepReport

_LARGEST_FITTED = 200_000_000  # bytes; fitting a larger file is left to `fastneuron rate`


def counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)


def amount(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def run_summary(report: "RunReport") -> str:
    size = f"{amount(report.spec.repeats, 'start')} of {amount(report.spec.descent.steps, 'step')}"
    lines = {"Outcome": f"{counted(report.outcomes)} ({size})"}
    lines |= _rate_lines(report)
    if report.steps:
        seconds = report.seconds - report.compile_seconds
        samples = f", {report.samples / seconds:.3g} sample-steps/s" if report.samples else ""
        where = amount(report.threads, "thread") if report.device_name == "cpu" else report.device_name
        compiled = f" (after {report.compile_seconds:.1f} s of compiling)" if report.compile_seconds else ""
        lines["Speed"] = (
            f"{seconds:.1f} s on {where}{compiled}: {report.steps / seconds:,.0f} steps/s{samples}"
        )
    return _aligned(lines | {"File": str(report.path)})


def _rate_lines(report: "RunReport") -> dict[str, str]:
    from fastneuron.analysis import fit_rate
    from fastneuron.store import read_result

    if report.path.stat().st_size > _LARGEST_FITTED:
        return {"Rate": f"fastneuron rate {shlex.quote(str(report.path))}"}
    try:
        rate = fit_rate(read_result(report.path))
    except BadInput as error:  # the run itself is done
        return {"Rate": f"not fitted: {error}"}
    return {"Starts": rate.fates_text(), "Rate": rate.law_text()}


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
    return "\n".join(f"{name + ':':9}{text}" for name, text in lines.items())
