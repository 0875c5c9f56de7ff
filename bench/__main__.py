"""`python -m bench`: print the benchmarks as Markdown."""

import time
from importlib import import_module
from importlib.util import find_spec

import click

SECTIONS = {
    "pass": "full_pass",
    "runs": "runs",
    "sweep": "sweep",
    "startup": "startup",
    "width": "width",
    "billion": "billion",
    "paper": "paper",
    "calibration": "calibration",
}
DEFAULT = ("pass", "runs", "sweep", "startup", "width")
WITH_PEERS = {"pass", "runs"}


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(list(SECTIONS)))
@click.option("--quick", is_flag=True, help="Tiny sizes and one form a peer: a check that it all runs.")
def main(sections: tuple[str, ...], quick: bool) -> None:
    """Time fastneuron, and print each figure beside its target. Leave the machine idle meanwhile.

    Without a section, all but billion, paper and calibration are run. docs/benchmarks.md has the method.

    \b
    Example:
      python -m bench pass runs
    """
    from bench.effort import Effort
    from bench.report import machine
    from bench.runner import BenchFailure

    sections = sections or DEFAULT
    if WITH_PEERS.intersection(sections) and not (find_spec("jax") and find_spec("torch")):
        raise click.UsageError("pass and runs need JAX and PyTorch: pip install -e '.[bench]'")
    click.echo(f"{machine()}\n")
    if quick:
        click.echo("**With --quick the sizes are cut down, so no figure or verdict below counts.**\n")
    for name in sections:
        click.echo(f"Measuring {name}", err=True)
        began = time.monotonic()
        try:
            for table in import_module(f"bench.sections.{SECTIONS[name]}").tables(Effort(quick)):
                click.echo(table)
        except BenchFailure as failure:
            raise click.ClickException(f"{name}: {failure}") from None
        click.echo(f"{name} took {time.monotonic() - began:.0f} s", err=True)


if __name__ == "__main__":
    main()
