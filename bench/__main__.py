"""`python -m bench`: print the benchmarks as Markdown."""

import logging
import time
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import click

_RACES = ("speed", "online", "headline", "grid", "students", "activations", "exact_activations", "random")
DEFAULT = (*_RACES, "startup")
SECTIONS = (
    *DEFAULT,
    "targets",
    "calls",
    "formulas",
    "billion",
    "ranks",
    "paper",
    "calibration",
    "scaling",
    "audit",
)
WITH_PEERS = {*_RACES, "targets"}
PEERS = {"numpy": "NumPy", "jax": "JAX", "torch": "torch.compile"}


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(SECTIONS))
@click.option("--only", multiple=True, metavar="TEXT", help="Only rows whose work has this text. May repeat.")
@click.option(
    "--peer",
    "peers",
    multiple=True,
    type=click.Choice([*PEERS, "none"]),
    help="Only this peer. May repeat. By default all; with --quick, NumPy.",
)
@click.option(
    "--against",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    metavar="CHECKOUT",
    help="In place of the sections, time this checkout and another in turns. `billion` times that run. "
    "`targets` adds its rows that need another checkout.",
)
@click.option(
    "--all-forms", is_flag=True, help="Also try the peers' forms that seldom win or compile slowly."
)
@click.option(
    "--first", type=click.IntRange(0), default=0, metavar="SEED", help="The first of the random specs."
)
@click.option(
    "--count", type=click.IntRange(1), help="How many random specs. By default 40; with --quick, 1."
)
@click.option(
    "--spec",
    "seeds",
    multiple=True,
    type=click.IntRange(0),
    metavar="SEED",
    help="Only this random spec, with its keys. May repeat.",
)
@click.option(
    "--verbose",
    is_flag=True,
    help="Also show the time of each peer's forms, of each seed, and each fault of the audit.",
)
@click.option("--quick", is_flag=True, help="Tiny sizes and few rows: a check that it all runs.")
def main(
    sections: tuple[str, ...],
    only: tuple[str, ...],
    peers: tuple[str, ...],
    against: Path | None,
    all_forms: bool,
    first: int,
    count: int | None,
    seeds: tuple[int, ...],
    verbose: bool,
    quick: bool,
) -> None:
    """Time fastneuron. Leave the machine idle meanwhile. docs/benchmarks.md has the sections and the method.

    \b
    Example:
      python -m bench speed --only memory --peer none
    """
    from bench.effort import Effort
    from bench.report import machine
    from bench.runner import BenchFailure

    options = {"targets": (against,), "against": (against, bool(sections))}
    if against and "targets" not in sections:
        if sections not in ((), ("billion",)):
            raise click.UsageError(
                "--against goes with targets or billion, or alone; choose its rows with --only"
            )
        sections = ("against",)
    sections = sections or (("random",) if seeds else DEFAULT)
    peers = tuple(name for name in PEERS if name in (peers or (["numpy"] if quick else PEERS)))
    if WITH_PEERS.intersection(sections) and not all(map(find_spec, peers)):
        raise click.UsageError("a peer is missing: pip install -e '.[bench]', or give --peer numpy")
    if verbose:
        logging.getLogger("bench").addHandler(logging.StreamHandler())
        logging.getLogger("bench").setLevel(logging.INFO)
    draws = seeds or range(first, first + (count or (1 if quick else 40)))
    effort = Effort(quick, only, tuple(PEERS[name] for name in peers), all_forms, draws, bool(seeds))
    click.echo(f"{machine()}\n")
    if quick:
        click.echo("**With --quick the sizes are smaller than the rows say, so no figure below counts.**\n")
    printed = False
    for name in sections:
        began = time.monotonic()
        try:
            for table in import_module(f"bench.sections.{name}").tables(effort, *options.get(name, ())):
                for line in table.lines():
                    click.echo(line)
                    printed = True
        except BenchFailure as failure:
            raise click.ClickException(f"{name}: {failure}") from None
        click.echo(f"{name} took {time.monotonic() - began:.0f} s", err=True)
    if not printed:
        raise click.UsageError(f"no row has {' or '.join(map(repr, only))} in its work")


if __name__ == "__main__":
    main()
