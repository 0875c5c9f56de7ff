"""SIGTERM, SIGUSR1 and Ctrl-C as a request to stop at the next safe point.

By default a signal is only noted, and the work asks for it where it can save. Within `StopRequest.at_once` a
signal *abandons* the work instead, by an exception from the handler.

A program imports this module before it can catch a signal, so the module imports nothing slow.
"""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

from fastneuron.exceptions import Stopped

STOP_SIGNALS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT)


class _Abandon(BaseException):
    """Cuts work short. Like KeyboardInterrupt, it passes through other libraries' `except Exception`."""


class StopRequest:
    """Call it to learn whether a signal has come; `signal_number` is the first that did."""

    def __init__(self) -> None:
        self.signal_number: int | None = None
        self._at_once = False  # whether a signal is to abandon the work in hand
        self._patient = False  # whether `at_once` is overruled
        self._abandoned = False  # whether _Abandon has been raised in this block of `at_once`
        self._import: FrameType | None = None  # the import that must end before the work is abandoned
        self._report_unraisable = sys.unraisablehook

    def __call__(self) -> bool:
        return self.signal_number is not None

    def raise_if_requested(self, what: str = "") -> None:
        """Raise Stopped if a signal has come. `what` tells the user where things stand."""
        if self.signal_number is not None:
            cause = f"stopped by {signal.Signals(self.signal_number).name}"
            raise Stopped(f"{cause}; {what}" if what else cause, self.signal_number) from None

    @contextmanager
    def at_once(self, what: str = "") -> Iterator[None]:
        """Let a signal cut short work that has nothing to save, such as compiling, and raise Stopped."""
        try:
            self._at_once = not self._patient
            self.raise_if_requested(what)
            yield
        except BaseException:
            if self._abandoned:  # a library may have turned _Abandon into an error of its own
                self.raise_if_requested(what)
            raise
        finally:
            self._at_once = self._abandoned = False

    @contextmanager
    def patient(self) -> Iterator[None]:
        """Overrule `at_once` in this block, for work that other processes wait for."""
        if self in _active:  # loading an MPI library may have replaced the handlers
            for number in STOP_SIGNALS:
                signal.signal(number, self._handle)
        self._patient = True
        try:
            yield
        finally:
            self._patient = False

    def note(self, signal_number: int) -> None:
        """Record a signal, unless one has come before."""
        self.signal_number = self.signal_number or signal_number

    def _handle(self, signal_number: int, frame: FrameType | None) -> None:
        if signal_number == self.signal_number == signal.SIGINT:
            raise KeyboardInterrupt  # a second Ctrl-C means now; files are safe against that too
        self.note(signal_number)
        if self._at_once:
            self._abandon(frame)

    def _abandon(self, frame: FrameType | None) -> None:
        """Raise _Abandon in this frame, or else at the first later call where that is safe.

        It is not safe in an import, since an extension module prints the traceback or stays half made. Nor is
        it safe in the code that enters and leaves our own blocks.
        """
        self._import = _outermost_import(frame)
        if self._import or (frame and frame.f_globals.get("__name__") in (__name__, "contextlib")):
            sys.setprofile(self._watch)
        else:
            self._at_once, self._abandoned = False, True
            raise _Abandon

    def _watch(self, frame: FrameType, event: str, _: object) -> None:
        """A profile function, which Python calls at each call and return. It abandons once that is safe."""
        if not self._at_once:
            sys.setprofile(None)
        elif event == "return" and frame is self._import:
            self._import = None
        elif event == "call" and not self._import:
            self._abandon(frame)

    def _on_unraisable(self, lost: "sys.UnraisableHookArgs") -> None:
        """Raise _Abandon again later if Python has dropped it, and do not print it or a second Ctrl-C.

        Python calls this with what is raised in a finalizer, or in a callback from C such as LLVM's.
        """
        if lost.exc_type is _Abandon:
            self._at_once = True
            sys.setprofile(self._watch)
        elif not (lost.exc_type is KeyboardInterrupt and self()):
            self._report_unraisable(lost)


def _outermost_import(frame: FrameType | None) -> FrameType | None:
    """The frame of the outermost import that is under way around this frame, if any."""
    found = None
    while frame:
        if frame.f_code.co_filename == "<frozen importlib._bootstrap>":
            found = frame
        frame = frame.f_back
    return found


_active: list[StopRequest] = []  # the request of the outermost `stop_on_signals`, while there is one
_until_exit = ExitStack()


@contextmanager
def stop_on_signals() -> Iterator[StopRequest]:
    """Turn the stop signals into a request, which the block must look at. Nested blocks share one request.

    An `at_once` around the block does not hold inside it. Only the main thread can catch signals; in any
    other the request is never made.
    """
    if threading.current_thread() is not threading.main_thread():
        yield StopRequest()
    elif _active:
        request = _active[0]
        at_once, request._at_once = request._at_once, False
        try:
            yield request
        finally:
            request._at_once = at_once and not request()  # a stop that is under way must not be cut short
    else:
        request = StopRequest()
        previous = {number: signal.signal(number, request._handle) for number in STOP_SIGNALS}
        sys.unraisablehook = request._on_unraisable
        _active.append(request)
        try:
            yield request
        finally:
            _active.clear()
            sys.unraisablehook = request._report_unraisable
            for number, handler in previous.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)


def catch_signals_until_exit() -> None:
    """Note stop signals from here on. A program calls this first, so that one during its imports waits."""
    _until_exit.enter_context(stop_on_signals())
