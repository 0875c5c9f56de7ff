"""SIGTERM, SIGUSR1 and Ctrl-C as a request to stop at the next safe point."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from fastneuron.exceptions import Stopped

STOP_SIGNALS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT)


class _Abandon(BaseException):
    """Like KeyboardInterrupt, it passes through other libraries' `except Exception`."""


class StopRequest:
    """Call it to learn whether a signal has come; `signal_number` is the first that did."""

    def __init__(self) -> None:
        self.signal_number: int | None = None
        self._at_once = self._patient = False

    def __call__(self) -> bool:
        return self.signal_number is not None

    def raise_if_requested(self, what: str) -> None:
        """Raise Stopped if a signal has come. `what` tells the user where things stand."""
        if self.signal_number is not None:
            name = signal.Signals(self.signal_number).name
            raise Stopped(f"stopped by {name}; {what}", self.signal_number) from None

    @contextmanager
    def at_once(self, what: str) -> Iterator[None]:
        """Let a signal cut short work that has nothing to save, such as compiling."""
        try:
            self._at_once = not self._patient
            self.raise_if_requested(what)
            yield
        except BaseException:
            self._at_once = False
            self.raise_if_requested(what)
            raise
        finally:
            self._at_once = False

    @contextmanager
    def patient(self) -> Iterator[None]:
        """No signal cuts work short in this block, since other processes wait for it."""
        if self in _active:  # loading an MPI library may have replaced the handlers
            for number in STOP_SIGNALS:
                signal.signal(number, self._handle)
        self._patient = True
        try:
            yield
        finally:
            self._patient = False

    def note(self, signal_number: int) -> None:
        self.signal_number = self.signal_number or signal_number

    def _handle(self, signal_number: int, frame: FrameType | None) -> None:
        if signal_number == self.signal_number == signal.SIGINT:
            raise KeyboardInterrupt  # a second Ctrl-C means now; files are safe against that too
        self.note(signal_number)
        if self._at_once:
            self._at_once = False
            raise _Abandon


_active: list[StopRequest] = []


@contextmanager
def stop_on_signals() -> Iterator[StopRequest]:
    """Catch the stop signals inside this block. Nested blocks share one request.

    Only the main thread can catch signals; in any other the request is never made.
    """
    if threading.current_thread() is not threading.main_thread():
        yield StopRequest()
    elif _active:
        yield _active[0]
    else:
        request = StopRequest()
        previous = {number: signal.signal(number, request._handle) for number in STOP_SIGNALS}
        _active.append(request)
        try:
            yield request
        finally:
            _active.clear()
            for number, handler in previous.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)
