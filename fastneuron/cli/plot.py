"""`fastneuron plot`: a figure of a run or a sweep, by default beside it."""

from pathlib import Path
from typing import Any

import click

from fastneuron.cli.rate import fit_arguments, fit_options


@click.command()
@click.argument("path", type=click.Path(path_type=Path))
@click.option("-o", "--out", metavar="FIGURE", help="A .png, .pdf or .svg file.  [default: PATH as .png]")
@fit_options
def plot(path: Path, out: str | None, **options: Any) -> None:
    """Draw a run or a sweep, with the fitted laws.

    A run's figure shows its loss and the errors of its parameters, and a network's each unit of one start.
    A sweep's shows its cells side by side.
    An earlier figure of the same name is replaced, once the new one is whole.

    \b
    Example:
      fastneuron plot complex-learns-real.h5 -o figure.pdf
    """
    from fastneuron import plots

    if out is None:
        named = path if path.name not in ("", "..") else path.resolve()
        out = f"{str(named).removesuffix('.h5')}.png"
    plots.plot(path, out, **fit_arguments(**options))
    click.echo(out)
