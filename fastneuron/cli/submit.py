"""`fastneuron submit`: a sweep as a Slurm array job."""

import shlex
from typing import Any

import click

from fastneuron.cli import options
from fastneuron.cli.summary import amount


@click.command()
@click.argument("spec")
@click.option(
    "-o", "--out", required=True, metavar="DIR", help="The sweep's folder, which all nodes must see."
)
@options.overrides
@click.option("-p", "--partition", help="Slurm's partition.")
@click.option("-A", "--account", help="The account to charge.")
@click.option("-t", "--time", help="Time limit of a task, as in 4:00:00. It saves and requeues before that.")
@click.option(
    "-c", "--cpus", type=int, help="CPUs of a task, or of each rank.  [default: what Slurm gives, mostly 1]"
)
@click.option("--mem", metavar="SIZE", help="Memory of a task on each node, as in 8G.")
@click.option("--gpus", metavar="[TYPE:]N", help="GPUs of a task on each node; implies --device cuda.")
@click.option("--device", type=options.DEVICES, help="Where the cells run.")
@click.option("--nodes", type=int, help="Run each cell on this many nodes, with MPI.")
@click.option(
    "--tasks", type=int, help="Pack the cells into at most this many tasks.  [default: the array limit]"
)
@click.option("--max-running", type=int, help="Run at most this many tasks at once.")
@click.option("--max-requeues", default=20, show_default=True, help="How often a task may requeue itself.")
@click.option("--setup", multiple=True, metavar="LINE", help="A shell line to run first. Repeatable.")
@click.option("--sbatch", multiple=True, metavar="OPTION", help="Any other option of sbatch. Repeatable.")
@click.option("--srun", multiple=True, metavar="OPTION", help="With --nodes, an option of srun. Repeatable.")
@options.overwrite
@click.option("--dry-run", is_flag=True, help="Print the script; write nothing, and need no Slurm.")
def submit(spec: str, out: str, dry_run: bool, **given: Any) -> None:
    """Run a sweep as a Slurm array job.

    Submitted again, it runs only the cells that are unfinished and not in the queue.

    \b
    Example:
      fastneuron submit sweep-samples -o results --time 1:00:00 --cpus 4 \\
          --mem 8G --setup 'module load python' --sbatch=--qos=long
    """
    from fastneuron import api

    done = api.submit(spec, out, dry_run=dry_run, **given)
    size = f"{amount(done.cells, 'cell')} as {amount(done.tasks, 'task')}"
    if not done.cells:
        click.echo(f"Nothing to submit: every cell of {out} is done or in the queue.", err=dry_run)
    elif dry_run:
        click.echo(done.script, nl=False)
        click.echo(f"Would submit {size}.", err=True)
    else:
        click.echo(f"Submitted job {done.job_id}: {size}")
        click.echo(f"Script and logs: {done.folder}")
        click.echo(f"Progress: fastneuron status {shlex.quote(out)}")
