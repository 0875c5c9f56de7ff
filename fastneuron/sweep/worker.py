"""A process that runs cells one after another, and the handle by which a sweep drives it.

A worker is a fresh interpreter. The kernels would survive a fork, but the caller's own threads and CUDA
context may not; and multiprocessing's spawn would run the user's script again. A worker has one cell at a
time, so a crash fails that cell alone.

loky 3.7 does not make this shorter. One killed worker breaks its whole executor, so each cell would need an
executor of its own. It has no way to ask a task to save and stop, to pass on log messages, or to end a worker
whose parent was killed, so all of that stays. And a killed sweep prints its warning of leaked semaphores.
"""

import logging
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from fastneuron.exceptions import FastneuronError, Stopped
from fastneuron.resources import memory_share
from fastneuron.signals import STOP_SIGNALS, stop_on_signals
from fastneuron.single_run import RunReport, Simulate, run_single
from fastneuron.spec import Spec
from fastneuron.store import Locked
from fastneuron.sweep.advice import reason_for_a_cell


class Attempt(NamedTuple):
    """What a worker is asked to do: one run, with its part of the machine."""

    spec: Spec
    path: str | None  # With None, it only checks that the run could begin.
    threads: int | None
    memory: int  # bytes
    device: str
    keepers: tuple[Path, ...] = ()  # the files that may hold a copy of its origin


class Failure(NamedTuple):
    """Why an attempt failed, in one line, and the details for the cell's log."""

    reason: str
    details: str = ""
    locked: bool = False  # The cell is sound, but another process is writing it.


Reply = RunReport | Failure | Stopped | None  # None says that the run could begin.


class WorkerProcess:
    """Starts a worker, and talks to it.

    Attempts, replies and log messages go over `connection`. Closing the worker's standard input stops it.
    """

    def __init__(self) -> None:
        self.connection, far_end = multiprocessing.Pipe()
        code = f"from {__name__} import main; main({far_end.fileno()})"
        # The child inherits the mask, so a signal waits until it has its handlers.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", code],
                stdin=subprocess.PIPE,
                pass_fds=[far_end.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            far_end.close()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def start(self, attempt: Attempt) -> None:
        with suppress(ConnectionError):  # If the worker has died, `receive` says so.
            self.connection.send(attempt)

    def receive(self) -> Reply | str:
        """Wait for the reply, or for a log message that comes before it. A death gives a Failure."""
        try:
            return self.connection.recv()
        except (EOFError, ConnectionError):
            code = self._process.wait()
        how = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        hint = ", as happens when memory runs out" if code == -signal.SIGKILL else ""
        return Failure(f"its process ended ({how}){hint}", f"host: {socket.gethostname()}\n")

    def ask_to_stop(self) -> None:
        """Make the worker save its cell and reply with Stopped."""
        assert self._process.stdin
        self._process.stdin.close()

    def dismiss(self) -> None:
        """Tell the worker that no more attempts will come, so that it ends after any that it has."""
        self.connection.close()

    def wait(self) -> None:
        """Wait for a dismissed worker to end, and close the last pipe to it."""
        self._process.wait()
        self.ask_to_stop()


class _Relay(logging.Handler):
    """Sends a worker's log messages to the sweep."""

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection = connection

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(ConnectionError):
            self._connection.send(record.getMessage())


def main(descriptor: int) -> None:
    """The worker's main loop: carry out attempts until the connection with this descriptor closes."""
    connection = Connection(descriptor)
    logger = logging.getLogger("fastneuron")
    logger.setLevel(logging.INFO)
    logger.addHandler(_Relay(connection))
    with suppress(EOFError, ConnectionError, KeyboardInterrupt), stop_on_signals():
        threading.Thread(target=_stop_when_input_closes, daemon=True).start()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        while True:
            attempt = connection.recv()
            with memory_share(attempt.memory):
                connection.send(carry_out(attempt))


def _stop_when_input_closes() -> None:
    """Send this worker SIGTERM once its standard input closes.

    The sweep closes it to stop the worker, and so does the sweep's death. Thus no worker runs on as an
    orphan.
    """
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def carry_out(attempt: Attempt, simulate: Simulate | None = None, progress: bool = False) -> Reply:
    """Make the attempt in this process. A stop or an error is returned, not raised."""
    try:
        if attempt.path is None:
            from fastneuron.engine import Simulation

            (simulate or Simulation)(attempt.spec, attempt.threads, attempt.device)
            return None
        return run_single(
            attempt.spec,
            attempt.path,
            threads=attempt.threads,
            device=attempt.device,
            progress=progress,
            simulate=simulate,
            keepers=attempt.keepers,
        )
    except Stopped as stopped:
        return stopped
    except Exception as error:
        reason = reason_for_a_cell(error) if isinstance(error, FastneuronError) else repr(error)
        details = f"host: {socket.gethostname()}\n\n{attempt.spec.to_toml()}\n{traceback.format_exc()}"
        return Failure(reason, details, locked=isinstance(error, Locked))
