"""`fastneuron rate`, and the options of a fit, which `fastneuron plot` takes too."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

_FIT_OPTIONS = [
    click.option("--loss", metavar="NAME", help="population, test or train.  [default: the first recorded]"),
    click.option(
        "--of",
        metavar="NAME",
        help="Fit an error in place of the loss: phase, parameter, angle, norm, output or bias.",
    ),
    click.option("--from", "first", type=float, metavar="STEP", help="The first step to fit."),
    click.option("--to", "last", type=float, metavar="STEP", help="The last step to fit."),
    click.option("--law", type=click.Choice(["power", "exponential"]), help="Impose it on the given range."),
    click.option("--exponent", type=float, metavar="P", help="Hold the exponent, to measure the prefactor."),
]


def fit_options(command: Callable[..., None]) -> Callable[..., None]:
    """Decorate a command with the options that say what to fit."""
    for option in reversed(_FIT_OPTIONS):
        command = option(command)
    return command


def fit_arguments(first: float | None, last: float | None, **others: Any) -> dict[str, Any]:
    """The arguments of `fit_rate` from those options: --from and --to become the fit window."""
    return others | {"window": None if first is None and last is None else (first, last)}


@click.command()
@click.argument("path", type=click.Path(path_type=Path))
@fit_options
@click.option("--starts", is_flag=True, help="A row for each start, with its fate and its own law.")
@click.option("--stages", is_flag=True, help="A row for each stage of each start.")
@click.option("--json", "as_json", is_flag=True, help="Print one object; for a table, a list of them.")
@click.option("--csv", "as_csv", is_flag=True, help="Print a table with one number or word in each cell.")
def rate(path: Path, starts: bool, stages: bool, as_json: bool, as_csv: bool, **options: Any) -> None:
    """Measure the law by which the loss falls, in a file or a sweep.

    Without --from and --to, each start's range is found from the data. A sweep gets a row for each cell,
    pooled over seed.

    \b
    Example:
      fastneuron rate complex-learns-real.h5
      fastneuron rate complex-learns-real.h5 --exponent -3
      fastneuron rate complex-learns-real.h5 --stages
      fastneuron rate complex-learns-real.h5 --of phase --starts --csv
    """
    from fastneuron.analysis.request import Request
    from fastneuron.analysis.results import rates_of, stage_columns, start_columns
    from fastneuron.analysis.sources import holds_sweep, subjects_of
    from fastneuron.cli import rate_tables as tables
    from fastneuron.exceptions import BadInput

    if as_json and as_csv:
        raise BadInput("choose --json or --csv, not both")
    if starts and stages:
        raise BadInput("choose --starts or --stages, not both")
    request = Request(**fit_arguments(**options))
    subjects = subjects_of(path, request)
    if starts or stages:
        columns = (stage_columns if stages else start_columns)(subjects, request)
        rows = tables.start_rows(columns, with_remarks=not as_csv)
        if as_csv:
            tables.print_csv(rows)
        elif as_json:
            tables.print_json(rows)
        else:
            tables.print_starts(rows)
        return
    rates = rates_of(subjects, request)
    if as_csv:
        tables.print_csv(tables.flat_row(cell, its_rate) for cell, its_rate in rates)
    elif not holds_sweep(path):
        click.echo(json.dumps(rates[0][1].to_dict()) if as_json else tables.in_full(rates[0][1]))
    elif as_json:
        tables.print_json(cell | its_rate.to_dict() for cell, its_rate in rates)
    else:
        click.echo(tables.by_cell(rates))
