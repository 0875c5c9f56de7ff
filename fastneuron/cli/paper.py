"""The command `fastneuron paper`."""

import click


@click.command()
@click.option("-o", "--out", metavar="DIR", default="paper", show_default=True, help="The report's folder.")
@click.option("--quick", is_flag=True, help="Fewer and smaller runs, with wider intervals.")
@click.option("--threads", type=int, help="How many cores to use.  [default: all that the job has]")
def paper(out: str, quick: bool, threads: int | None) -> None:
    """Measure the paper's claims, and write a report with figures.

    The same command again resumes.

    \b
    Example:
      fastneuron paper --quick -o paper
    """
    from fastneuron.paper import write_report

    report = write_report(out, quick=quick, threads=threads)
    width = max(len(claim.verdict) for claim in report.claims)
    for claim in report.claims:
        click.echo(f"{claim.verdict:{width}}  {claim.subject}: {claim.measured}")
    for question, lines in report.answers.items():  # They come last, where a terminal shows them.
        click.echo("\n  ".join([f"\n{question}", *lines]))
    click.echo(f"\n{report.tally()}\n{report.path}")
