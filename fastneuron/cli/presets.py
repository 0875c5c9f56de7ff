"""`fastneuron presets`: the ready-made specs."""

import click

from fastneuron.presets import preset_path, preset_paths, summary


@click.command()
@click.argument("name", required=False)
def presets(name: str | None) -> None:
    """List the ready-made specs, or print one to start from.

    \b
    Example:
      fastneuron presets complex-learns-real > mine.toml
    """
    if name is not None:
        click.echo(preset_path(name).read_bytes(), nl=False)
        return
    paths = preset_paths()
    width = max(map(len, paths))
    for preset, path in paths.items():
        click.echo(f"{preset:{width}}  {summary(path)}")
