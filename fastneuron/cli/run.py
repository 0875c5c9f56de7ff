"""`fastneuron run`. Under MPI every rank runs it, and only the first one prints."""

import sys
from typing import Any

import click

from fastneuron.cli import options
from fastneuron.cli.summary import run_summary, sweep_summary
from fastneuron.exceptions import ending_of


def _is_silent_rank(mpi: bool) -> bool:
    """Whether this is a rank that would only repeat what the first one says."""
    if not mpi:
        return False
    from fastneuron.mpi.world import world

    return world().number > 0


class _RunCommand(click.Command):
    """A command whose usage errors are printed by the first rank alone."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        mpi = "--mpi" in args
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            if _is_silent_rank(mpi):
                sys.exit(error.exit_code)
            raise


@click.command(cls=_RunCommand)
@click.argument("spec")
@click.option(
    "-o", "--out", metavar="PATH", help="The .h5 file, or a sweep's folder.  [default: named after SPEC]"
)
@options.overrides
@click.option(
    "--threads", type=int, help="How many cores to use, on each rank.  [default: all that the job has]"
)
@click.option("--device", type=options.DEVICES, default="cpu", show_default=True, help="Where to compute.")
@click.option("--mpi", is_flag=True, help="Divide the work among the ranks of mpiexec or srun.")
@options.overwrite
def run(spec: str, out: str | None, **given: Any) -> None:
    """Run SPEC, a TOML file or a preset's name.

    The same command again resumes. More steps or repeats extend the result.
    SPEC may also be a result or a sweep's folder, which then goes on from its own spec.
    Ctrl-C saves and stops. To stop Open MPI's mpiexec so that the run saves, send it SIGUSR1.

    \b
    Example:
      fastneuron run complex-learns-real
      fastneuron run mine.toml -o noisy.h5 --set data.noise=0.1
      fastneuron run noisy.h5 --set descent.steps=1e5
      mpiexec -n 4 fastneuron run mine.toml --mpi
    """
    from fastneuron.api import run_with_report
    from fastneuron.single_run import RunReport
    from fastneuron.sweep.running import SweepReport

    def work() -> RunReport | SweepReport:
        if given["mpi"]:  # A signal during the imports was only noted. It must act before --overwrite does.
            from fastneuron.mpi.job import stop_if_any_was_asked

            stop_if_any_was_asked()
        return run_with_report(spec, out, **given)

    if _is_silent_rank(given["mpi"]):
        try:
            report = work()
        except Exception as error:
            sys.exit(ending_of(error)[1])
        sys.exit(0 if isinstance(report, RunReport) or not report.failures else 1)
    report = work()
    if isinstance(report, RunReport):
        click.echo(run_summary(report))
    else:
        click.echo(sweep_summary(report))
        report.raise_if_failed()
