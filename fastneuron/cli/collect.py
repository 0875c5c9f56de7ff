"""`fastneuron collect`: a sweep as one file."""

import click


@click.command()
@click.argument("folder", metavar="DIR")
@click.option("-o", "--out", required=True, metavar="FILE", help="The HDF5 file to write.")
@click.option("--overwrite", is_flag=True, help="Replace FILE even if it holds something that DIR does not.")
def collect(folder: str, out: str, overwrite: bool) -> None:
    """Copy a sweep, finished or not, into one HDF5 file.

    \b
    Example:
      fastneuron collect results -o results.h5
    """
    from fastneuron.collecting import collect as collect_sweep

    click.echo(collect_sweep(folder, out, overwrite=overwrite))
