"""The failures that users meet. Each carries a one-line message and its exit status."""

import signal


class FastneuronError(Exception):
    """Work could not be done: a full disk, a held lock, a failed cell."""

    exit_status = 1


class BadInput(FastneuronError, ValueError):
    """A spec, an argument or a file is wrong. Nothing was changed."""

    exit_status = 2


class Stopped(FastneuronError):
    """A signal ended the run after its progress was saved."""

    def __init__(self, message: str, signal_number: int = signal.SIGTERM) -> None:
        super().__init__(message)
        self.signal_number = signal_number
        self.exit_status = 130 if signal_number == signal.SIGINT else 75
