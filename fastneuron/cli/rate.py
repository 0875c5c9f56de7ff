import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from fastneuron.analysis import Rate

_FIT_OPTIONS = [
    click.option("--loss", metavar="NAME", help="population, test or train.  [default: the first recorded]"),
    click.option("--from", "first", type=float, metavar="STEP", help="The first step to fit."),
    click.option("--to", "last", type=float, metavar="STEP", help="The last step to fit."),
    click.option("--law", type=click.Choice(["power", "exponential"]), help="Impose it on the given range."),
]


def fit_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_FIT_OPTIONS):
        command = option(command)
    return command


def window_of(first: float | None, last: float | None) -> tuple[float | None, float | None] | None:
    return None if first is None and last is None else (first, last)


@click.command()
@click.argument("path", type=click.Path(path_type=Path))
@fit_options
@click.option("--json", "as_json", is_flag=True, help="Print one object; for a sweep, a list of them.")
def rate(
    path: Path, loss: str | None, first: float | None, last: float | None, law: str | None, as_json: bool
) -> None:
    """Measure the law by which the loss falls, in a file or a sweep.

    Without --from and --to, the range to fit is found from the data. A sweep gets a row for each cell,
    pooled over seed.

    \b
    Example:
      fastneuron rate complex-learns-real.h5
      fastneuron rate complex-learns-real.h5 --from 1e3 --loss train --json
    """
    from fastneuron.analysis.request import Request
    from fastneuron.analysis.results import rates_by_cell
    from fastneuron.store.unstacking import is_sweep
    from fastneuron.sweep.loading import read_any

    request = Request(loss, window_of(first, last), law)
    results = read_any(path)
    rates = rates_by_cell(results, request)
    if not is_sweep(results):
        click.echo(json.dumps(rates[0][1].to_dict()) if as_json else _in_full(rates[0][1]))
    elif as_json:
        click.echo(json.dumps([cell | its_rate.to_dict() for cell, its_rate in rates]))
    else:
        click.echo(_table(rates))


def _in_full(rate: "Rate") -> str:
    low, high = rate.converged_interval
    lines = {
        "law": rate.law,
        "exponent": rate.interval and f"{rate.exponent_text()} (95%, over {rate.interval_over})",
        "fit": rate.interval and rate.formula(),
        "range": rate.window and f"steps {rate.window_text()}",
        "floor": rate.floor and f"{rate.floor:.3g}",
        "loss": rate.loss,
        "fates": f"{rate.fates_text()}; share {rate.converged_share:.0%} (95%: {low:.0%} to {high:.0%})",
        "reason": rate.reason,
    }
    return "\n".join(f"{name:10}{text}" for name, text in lines.items() if text)


def _table(rates: "list[tuple[dict[str, Any], Rate]]") -> str:
    from fastneuron.analysis.laws import UNDETERMINED
    from fastneuron.sweep.folder import label_text

    rows = [[*rates[0][0], "law", "exponent (95%)", "over", "steps", "floor", "loss", "converged", ""]]
    for cell, rate in rates:
        rows.append(
            [
                *map(label_text, cell.values()),
                rate.law,
                rate.exponent_text() or "-",
                rate.interval_over or "-",
                rate.window_text() or "-",
                f"{rate.floor:.3g}" if rate.floor else "-",
                rate.loss,
                f"{rate.fates['converged']}/{rate.starts}",
                rate.reason if rate.law == UNDETERMINED else "",
            ]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
