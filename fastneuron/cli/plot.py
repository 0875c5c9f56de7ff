from pathlib import Path

import click

from fastneuron.cli.rate import fit_options, window_of


@click.command()
@click.argument("path", type=click.Path(path_type=Path))
@click.option("-o", "--out", metavar="FIGURE", help="A .png, .pdf or .svg file.  [default: PATH as .png]")
@fit_options
def plot(
    path: Path, out: str | None, loss: str | None, first: float | None, last: float | None, law: str | None
) -> None:
    """Draw a run or a sweep, with the fitted laws.

    A run's figure shows its loss and the errors of its parameters; a sweep's shows its cells side by side.

    \b
    Example:
      fastneuron plot complex-learns-real.h5 -o figure.pdf
    """
    from fastneuron import plots
    from fastneuron.sweep.loading import read_any

    results = read_any(path)
    if out is None:
        named = path if path.name not in ("", "..") else path.resolve()
        out = f"{str(named).removesuffix('.h5')}.png"
    plots.plot(results, out, loss=loss, window=window_of(first, last), law=law)
    click.echo(out)
