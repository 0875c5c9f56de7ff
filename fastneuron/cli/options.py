"""Options that several commands share."""

import click

overrides = click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help='Change a key of the spec, as in data.samples=1e7; "none" unsets it. Repeatable.',
)
overwrite = click.option(
    "--overwrite", is_flag=True, help="Discard the results that are there, and start anew."
)
DEVICES = click.Choice(["cpu", "cuda"])
