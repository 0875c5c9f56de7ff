"""Running a sweep's cells: side by side in worker processes, or one after another on all MPI ranks.

A cell that fails is logged and does not stop the others. A stop signal makes every running cell save.
"""

import logging
import signal
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.connection import wait

from fastneuron.exceptions import BadInput, FastneuronError, Stopped
from fastneuron.progress import progress_meter
from fastneuron.resources import available_memory, available_threads
from fastneuron.signals import stop_on_signals
from fastneuron.single_run import RunReport, Simulate
from fastneuron.store.header import read_header
from fastneuron.sweep.allotting import Allotment, allot_cores, largest_first
from fastneuron.sweep.folder import Cell, Sweep, coordinates_text
from fastneuron.sweep.update import unfinished
from fastneuron.sweep.worker import Attempt, Failure, Reply, WorkerProcess, carry_out

logger = logging.getLogger("fastneuron")

_TICK_SECONDS = 0.2  # how soon a signal is noticed
_LOOK_SECONDS = 2.0  # between looks at the files of running cells, for the progress shown
_AGAIN = "running it again without --overwrite"


@dataclass
class SweepReport:
    """What one call of `run_cells` did. Each of the `failures` is a cell with its reason."""

    sweep: Sweep
    actions: Counter[str]  # how many cells were created, resumed or extended, or needed nothing
    failures: list[tuple[Cell, str]] = field(default_factory=list)
    seconds: float = 0.0

    def raise_if_failed(self) -> None:
        if self.failures:
            cell, reason = self.failures[0]
            raise FastneuronError(
                f"{len(self.failures)} of {len(self.sweep.cells)} cells failed (`fastneuron status` lists "
                f"them, and {_AGAIN} retries them), first {coordinates_text(cell.coordinates)}: {reason}"
            )


def check_device(sweep: Sweep, device: str, simulate: Simulate | None = None) -> None:
    """Refuse a sweep of which even the smallest cell cannot begin on the device."""
    smallest = largest_first(sweep.cells)[-1]
    attempt = Attempt(smallest.spec, path=None, threads=1, memory=available_memory(), device=device)
    reply = carry_out(attempt, simulate) if simulate else _carry_out_in_a_worker(attempt)
    if isinstance(reply, Failure):
        raise BadInput(reply.reason)


def _carry_out_in_a_worker(attempt: Attempt) -> Reply:
    worker = WorkerProcess()  # This process must not take the GPU, which may admit only one.
    try:
        worker.start(attempt)
        while isinstance(reply := worker.receive(), str):
            pass
    finally:
        worker.dismiss()
        worker.wait()
    return reply


def run_cells(
    sweep: Sweep, *, threads: int | None, device: str, progress: bool, simulate: Simulate | None = None
) -> SweepReport:
    """Run the unfinished cells. After a stop signal they are saved, and Stopped is raised.

    With `simulate`, this process runs them itself, on the simulations which that makes for all ranks.
    """
    began = time.perf_counter()
    with stop_on_signals() as stop, stop.at_once(f"{_AGAIN} resumes the sweep"):
        pending = unfinished(sweep.cells)
    report = SweepReport(sweep, Counter(nothing=len(sweep.cells) - len(pending)))
    dispatcher: _Dispatcher
    if simulate:
        run_here = partial(carry_out, simulate=simulate, progress=progress)
        dispatcher = _InThisProcess(pending, threads, device, report, run_here)
    else:
        dispatcher = _Dispatcher(pending, threads or available_threads(), device, report)
    meter = progress_meter(
        sweep.folder.name, len(sweep.cells), report.actions.total(), unit="cell", shown=progress
    )
    with stop_on_signals() as stop, meter as show:
        try:
            partly_done = 0.0  # the sum of the running cells' progress
            look_at = time.monotonic() + _LOOK_SECONDS
            while dispatcher.busy or (dispatcher.waiting and not dispatcher.stopped_by):
                dispatcher.stopped_by = stop.signal_number or dispatcher.stopped_by
                if dispatcher.step():
                    partly_done = 0.0
                elif progress and time.monotonic() > look_at:
                    partly_done = sum(_share_done(each.cell) for each in dispatcher.busy.values())
                    look_at = time.monotonic() + _LOOK_SECONDS
                show(report.actions.total() + len(report.failures) + partly_done)
        finally:
            dispatcher.close()
    if dispatcher.waiting:
        number = stop.signal_number or dispatcher.stopped_by or signal.SIGTERM
        raise Stopped(
            f"stopped by {signal.Signals(number).name}; {report.actions.total()} of {len(sweep.cells)} cells "
            f"are done and the others are saved; {_AGAIN} resumes the sweep",
            number,
        )
    report.seconds = time.perf_counter() - began
    return report


def _share_done(cell: Cell) -> float:
    """How much of the cell is in its file, from 0 to 1."""
    with suppress(FastneuronError):
        return read_header(cell.file).share_done(cell.spec)
    return 0.0


class _Dispatcher:
    """Hands the waiting cells to workers as cores come free, and enters their replies in the report."""

    def __init__(self, cells: list[Cell], cores: int, device: str, report: SweepReport) -> None:
        self.cores, self.device, self.report = cores, device, report
        self.memory = available_memory()
        if device == "cpu":
            self.waiting = deque(allot_cores(cells, cores, self.memory))
        else:  # A GPU takes one cell at a time.
            self.waiting = deque(Allotment(cell, cores) for cell in cells)
        self.busy: dict[WorkerProcess, Allotment] = {}
        self.idle: list[WorkerProcess] = []
        self.stopped_by: int | None = None  # the signal that came to this process or to a worker
        self.said: set[str] = set()

    def step(self) -> bool:
        """Start the cells that fit, and take what the workers send within a tick. True if anything came."""
        if self.stopped_by:
            for worker in self.busy:
                worker.ask_to_stop()
        else:
            self._start_cells()
        ready = wait([worker.connection for worker in self.busy], _TICK_SECONDS)
        for worker in [worker for worker in self.busy if worker.connection in ready]:
            if not isinstance(received := worker.receive(), str):
                self._settle(self.busy.pop(worker), received)
                self.idle.append(worker)
            elif received not in self.said:  # Otherwise every worker would say that it compiles.
                self.said.add(received)
                logger.info("%s", received)
        return bool(ready)

    def close(self) -> None:
        """Make the busy workers save and stop, and wait until all workers have ended."""
        for worker in self.busy:
            worker.ask_to_stop()
        for worker in [*self.busy, *self.idle]:
            worker.dismiss()
        for worker in [*self.busy, *self.idle]:
            worker.wait()

    def _start_cells(self) -> None:
        """Start waiting cells in their order, on idle or new workers, until the next lacks cores."""
        while self.waiting and self.waiting[0].threads <= self._free_cores():
            allotment = self.waiting.popleft()
            worker = next((worker for worker in self.idle if worker.alive), None) or WorkerProcess()
            self.idle = [other for other in self.idle if other is not worker]
            self.busy[worker] = allotment
            memory = self.memory * allotment.threads // self.cores
            worker.start(self._new_attempt(allotment.cell, allotment.threads, memory))

    def _free_cores(self) -> int:
        return self.cores - sum(allotment.threads for allotment in self.busy.values())

    def _new_attempt(self, cell: Cell, threads: int | None, memory: int) -> Attempt:
        """An attempt at the cell. The log of an earlier failure is removed."""
        with suppress(OSError):
            cell.log.unlink()
        return Attempt(cell.spec, str(cell.file), threads, memory, self.device, cell.keepers)

    def _settle(self, allotment: Allotment, reply: Reply) -> None:
        """Count the cell as done or failed, or put it back among the waiting."""
        if isinstance(reply, RunReport):
            self.report.actions[reply.action] += 1
        elif isinstance(reply, Stopped):
            self.stopped_by = self.stopped_by or reply.signal_number
            self.waiting.append(allotment)
        elif allotment.threads < self.cores:
            # The cell may only have lacked memory, so it gets one more try with the whole machine.
            self.waiting.append(Allotment(allotment.cell, self.cores))
        else:
            assert reply
            self._fail(allotment.cell, reply)

    def _fail(self, cell: Cell, failure: Failure) -> None:
        self.report.failures.append((cell, failure.reason))
        logger.info("The cell %s failed: %s", coordinates_text(cell.coordinates), failure.reason)
        if not failure.locked:
            with suppress(OSError):  # The disk may be what failed.
                cell.record_failure(failure.reason, failure.details)


class _InThisProcess(_Dispatcher):
    """A dispatcher without workers: each step runs one whole cell here, with the other ranks."""

    def __init__(
        self,
        cells: list[Cell],
        threads: int | None,
        device: str,
        report: SweepReport,
        run_here: Callable[[Attempt], Reply],
    ) -> None:
        super().__init__(cells, cores=1, device=device, report=report)
        self.threads, self.run_here = threads, run_here

    def step(self) -> bool:
        if not self.stopped_by:
            allotment = self.waiting.popleft()
            self._settle(
                allotment, self.run_here(self._new_attempt(allotment.cell, self.threads, self.memory))
            )
        return True
