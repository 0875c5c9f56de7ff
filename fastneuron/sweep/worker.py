"""A process that runs cells one after another, and the handle by which a sweep drives it.

It is a fresh interpreter started as a module. The kernels would survive a fork, but the caller's own threads
and CUDA context may not; and multiprocessing's spawn would run the user's script again. One process a cell at
a time means that a crash fails that cell alone.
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
    spec: Spec
    path: str | None  # None only asks whether the run could begin
    threads: int | None
    memory: int  # bytes
    device: str
    keepers: tuple[Path, ...] = ()  # the files that may hold a copy of its origin


class Failure(NamedTuple):
    reason: str
    details: str = ""
    locked: bool = False  # the cell is sound, but another process has it


Reply = RunReport | Failure | Stopped | None  # None says that the run could begin.


class WorkerProcess:
    def __init__(self) -> None:
        self.connection, far_end = multiprocessing.Pipe()
        code = f"from {__name__} import serve; serve({far_end.fileno()})"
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
        with suppress(ConnectionError):  # `receive` tells of its death
            self.connection.send(attempt)

    def receive(self) -> Reply | str:
        """The reply to its attempt, or a message for the user that comes before it."""
        try:
            return self.connection.recv()
        except (EOFError, ConnectionError):
            code = self._process.wait()
        how = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        hint = ", as happens when memory runs out" if code == -signal.SIGKILL else ""
        return Failure(f"its process ended ({how}){hint}", f"host: {socket.gethostname()}\n")

    def ask_to_stop(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()

    def dismiss(self) -> None:
        """It ends once it has no cell; `wait` for that."""
        self.connection.close()

    def wait(self) -> None:
        self._process.wait()
        self.ask_to_stop()


class _Relay(logging.Handler):
    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection = connection

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(ConnectionError):
            self._connection.send(record.getMessage())


def serve(descriptor: int) -> None:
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
    """The sweep closes it to stop us, and so does its death: no worker runs on as an orphan."""
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def carry_out(attempt: Attempt, simulate: Simulate | None = None, progress: bool = False) -> Reply:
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
