"""The failures that users meet. Each carries a one-line message and its exit status.

A message gives a cause, and mostly ends with advice. Where the right advice depends on the caller, the two
are passed apart and the error has a class of its own. A sweep can then give the cause of a cell's failure
with advice that suits a sweep (`sweep/advice.py`).
"""

import signal
from typing import Self


class FastneuronError(Exception):
    """Work could not be done: a full disk, a held lock, a failed cell. Our other errors derive from it."""

    exit_status = 1

    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(f"{cause}; {advice}" if advice else cause)
        self.cause, self.advice = cause, advice  # Pickling keeps these, for other processes and ranks.


class BadInput(FastneuronError, ValueError):
    """A spec, an argument or a file is wrong. Nothing was changed."""

    exit_status = 2


class BadKey(BadInput):
    """A key of a spec does not suit the others. The advice supposes that the user set that key."""

    key: str

    @classmethod
    def of(cls, key: str, complaint: str, advice: str = "") -> Self:
        """The error whose cause is the key and then the complaint, such as "is too large"."""
        error = cls(f"{key} {complaint}", advice)
        error.key = key
        return error


class UnusableFile(BadInput):
    """A result's file is damaged, holds another run, or is no result at all."""


class DiskFull(FastneuronError):
    """A write failed for lack of space or quota."""


class Stopped(FastneuronError):
    """A signal ended the run after its progress was saved."""

    def __init__(self, message: str, signal_number: int = signal.SIGTERM) -> None:
        super().__init__(message)
        self.signal_number = signal_number
        self.exit_status = 130 if signal_number == signal.SIGINT else 75


def reason_of(error: BaseException) -> str:
    """Any error as one line for the user."""
    if isinstance(error, FastneuronError | OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory"
    return f"unexpected {error!r}; set FASTNEURON_TRACEBACK=1 to see where"


def ending_of(error: BaseException) -> tuple[str, int]:
    """The last line and the exit status of a program that is ended by this error."""
    if isinstance(error, KeyboardInterrupt):
        return "Stopped.", 130
    if isinstance(error, Stopped):
        return str(error), error.exit_status
    exit_status = error.exit_status if isinstance(error, FastneuronError) else 1
    return f"Error: {reason_of(error)}", exit_status
