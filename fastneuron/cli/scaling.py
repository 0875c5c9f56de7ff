"""`fastneuron scaling`: how a quantity grows or falls with a swept key."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from fastneuron.analysis import Scaling


@click.command()
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--of", required=True, metavar="NAME", help="hitting_time, floor or last_loss.")
@click.option("--against", required=True, metavar="KEY", help="A key that differs between the cells.")
@click.option("--level", type=float, metavar="L", help="The loss whose hitting time is meant.")
@click.option("--loss", metavar="NAME", help="population, test or train.  [default: the first recorded]")
@click.option(
    "--quantile",
    type=float,
    default=0.5,
    metavar="Q",
    help="Which of a cell's starts stands for it. Failed starts count too.  [default: 0.5, the median]",
)
@click.option("--from", "least", type=float, metavar="VALUE", help="The least value of KEY to fit.")
@click.option("--to", "greatest", type=float, metavar="VALUE", help="The greatest value of KEY to fit.")
@click.option("-o", "--out", metavar="FIGURE", help="Also draw it into a .png, .pdf or .svg file.")
@click.option("--json", "as_json", is_flag=True, help="Print one object.")
@click.option("--csv", "as_csv", is_flag=True, help="Print a row for each cell, with its setting's law.")
def scaling(
    path: Path,
    least: float | None,
    greatest: float | None,
    out: str | None,
    as_json: bool,
    as_csv: bool,
    **options: Any,
) -> None:
    """Measure the p of NAME ∝ KEY^p across the cells of a sweep.

    Seeds are pooled. Each setting of the other swept keys gets an exponent, and a line in the figure.

    \b
    Example:
      fastneuron scaling dims --of hitting_time --level 1e-4 --against data.dim -o time.png
      fastneuron scaling sizes --of floor --against data.samples --csv
    """
    from fastneuron.analysis import fit_scaling
    from fastneuron.cli.rate_tables import print_csv
    from fastneuron.exceptions import BadInput

    if as_json and as_csv:
        raise BadInput("choose --json or --csv, not both")
    if out is not None:
        from fastneuron.plots.style import figure_path

        figure_path(out)  # A bad name is refused before the sweep is read.
    between = None if least is None and greatest is None else (least, greatest)
    found = fit_scaling(path, between=between, **options)
    if as_csv:
        print_csv(row | _flat_law(law) for law in found.laws for row in law.to_dict()["table"])
    else:
        click.echo(json.dumps(found.to_dict()) if as_json else f"{found}\n\n{_by_cell(found)}")
    if out is not None:
        from fastneuron.plots import plot

        plot(found, out)
        click.echo(f"Figure: {out}", err=True)


def _flat_law(law: "Scaling") -> dict[str, Any]:
    """The columns that --csv adds to each cell's row, from the law of its setting."""
    low, high = law.interval or (None, None)
    names = ("interval_over", "draws", "prefactor", "misfit", "bends", "reason")
    ends = {"exponent": law.exponent, "exponent_low": low, "exponent_high": high}
    return ends | {name: getattr(law, name) for name in names}


def _by_cell(found: "Scaling") -> str:
    """The printed table, with each cell's quantile and the counts of its starts."""
    from fastneuron.cli.rate_tables import aligned
    from fastneuron.sweep.folder import label_text

    def text(number: float, form: str = ".4g") -> str:
        return "-" if math.isnan(number) else format(number, ",.0f" if 1e4 <= number < 1e13 else form)

    titles = [found.statistic_text(), "95%", "local exponent", "starts", "censored", "failed", ""]
    rows = [[*found.laws[0].setting, found.against, *titles]]
    rows += [
        [
            *map(label_text, (*law.setting.values(), point.label)),
            text(point.value),
            "-" if math.isnan(point.low) else f"{text(point.low)} to {text(point.high)}",
            text(point.local_exponent, ".3f"),
            *(f"{count:,}" for count in (point.starts, point.censored, point.failed)),
            "left out" if law.exponent is not None and not point.fitted else "",
        ]
        for law in found.laws
        for point in law.points
    ]
    return aligned(rows)
