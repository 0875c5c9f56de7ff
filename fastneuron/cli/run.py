from typing import Any

import click

from fastneuron.cli import options
from fastneuron.cli.summary import run_summary, sweep_summary


@click.command()
@click.argument("spec")
@click.option(
    "-o", "--out", metavar="PATH", help="The .h5 file, or a sweep's folder.  [default: named after SPEC]"
)
@options.overrides
@click.option("--threads", type=int, help="How many cores to use.  [default: all that the job has]")
@click.option("--device", type=options.DEVICES, default="cpu", show_default=True, help="Where to compute.")
@options.overwrite
def run(spec: str, out: str | None, **given: Any) -> None:
    """Run SPEC, a TOML file or a preset's name.

    The same command again resumes. More steps or repeats extend the result.

    \b
    Example:
      fastneuron run complex-learns-real
      fastneuron run mine.toml -o noisy.h5 --set data.noise=0.1
    """
    from fastneuron.api import run_with_report
    from fastneuron.single_run import RunReport

    report = run_with_report(spec, out, **given)
    if isinstance(report, RunReport):
        click.echo(run_summary(report))
    else:
        click.echo(sweep_summary(report))
        report.raise_if_failed()
