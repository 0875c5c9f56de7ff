"""The `fastneuron` command. Each subcommand has a module, and imports what is heavy inside its function."""

import logging
import os
import sys
from contextlib import nullcontext
from typing import Any

import click

from fastneuron.cli.collect import collect
from fastneuron.cli.paper import paper
from fastneuron.cli.plot import plot
from fastneuron.cli.presets import presets
from fastneuron.cli.rate import rate
from fastneuron.cli.run import run
from fastneuron.cli.scaling import scaling
from fastneuron.cli.status import status
from fastneuron.cli.submit import submit
from fastneuron.exceptions import ending_of
from fastneuron.signals import stop_on_signals

COMMANDS = [run, status, submit, collect, rate, scaling, plot, paper, presets]


class _Messages(logging.Handler):
    """Prints the library's log messages to standard error."""

    def emit(self, record: logging.LogRecord) -> None:
        click.echo(self.format(record), err=True)


class _Commands(click.Group):
    """Prints the library's messages, and turns every failure into one line and an exit status."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        """The commands in the order of COMMANDS, where click would sort them."""
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        """Run a command with its messages shown and signals caught. An error becomes a line and a status."""
        log = logging.getLogger("fastneuron")
        messages = _Messages()
        log.setLevel(logging.INFO)
        log.addHandler(messages)
        try:
            # A rank must not leave by itself, since the others would wait for it.
            with stop_on_signals() as stop, nullcontext() if "--mpi" in ctx.args else stop.at_once():
                return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise  # click ends these properly.
        except (Exception, KeyboardInterrupt) as error:
            if os.environ.get("FASTNEURON_TRACEBACK"):
                raise
            message, exit_status = ending_of(error)
            click.echo(message, err=True)
            sys.exit(exit_status)
        finally:
            log.removeHandler(messages)


@click.group(cls=_Commands, commands=COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="fastneuron", prog_name="fastneuron")
def main() -> None:
    """Measure how fast complex and real neurons learn by gradient descent.

    \b
    Example:
      fastneuron run complex-learns-real
      fastneuron plot complex-learns-real.h5

    Exit status: 0 done, 1 failed, 2 bad input, 75 stopped by a signal and resumable, 130 Ctrl-C.
    """
