"""`fastneuron status`: how far a result has come, as lines or as JSON."""

import json
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from fastneuron.cli.summary import amount, counted

if TYPE_CHECKING:
    from fastneuron.sweep.status import Status


@click.command()
@click.argument("path")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--unfinished", is_flag=True, help="List only the cells that are not done.")
def status(path: str, as_json: bool, unfinished: bool) -> None:
    """Show how far a run or each cell of a sweep has come.

    The states are done, running, queued (in Slurm), interrupted, failed and missing.

    \b
    Example:
      fastneuron status results --unfinished
    """
    from fastneuron.slurm import queue

    found = queue.status(path)
    if as_json:
        whole = found.to_dict()
        whole["cells"] = [cell for cell in whole["cells"] if not unfinished or cell["state"] != "done"]
        click.echo(json.dumps(whole, indent=2))
    else:
        click.echo("\n".join(_lines(found, unfinished)))


def _lines(found: "Status", unfinished: bool) -> Iterator[str]:
    """One line for a single run. For a sweep, a line for each cell, with any failure, and then a total."""
    from fastneuron.sweep.folder import coordinates_text

    if not found.cells[0].coordinates:
        starts = f"; starts: {counted(found.cells[0].outcomes)}" if found.cells[0].outcomes else ""
        yield f"{found.path}: {found.state}, {_percent(found.progress)}{starts}"
        return
    for cell in found.cells:
        if not unfinished or cell.state != "done":
            yield f"{cell.state:11} {_percent(cell.progress):>4}  {coordinates_text(cell.coordinates)}"
        if cell.reason:
            yield f"{'':18}reason: {cell.reason}"
        if cell.log:
            yield f"{'':18}log: {cell.log}"
    size = amount(len(found.cells), "cell")
    yield f"{found.path}: {counted(found.counts)}; {_percent(found.progress)} of {size}"


def _percent(share: float) -> str:
    return f"{math.floor(100 * share)}%"  # It rounds down, so that 100% means done.
