"""Running cells on one machine, with all its cores, or one after another on all ranks."""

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
from fastneuron.sweep.folder import Cell, Sweep, describe
from fastneuron.sweep.shares import Share, largest_first, share_out
from fastneuron.sweep.update import unfinished
from fastneuron.sweep.worker import Answer, Failure, Job, Worker, answer_to

logger = logging.getLogger("fastneuron")

_TICK_SECONDS = 0.2  # how soon a signal is noticed
_LOOK_SECONDS = 2.0  # between looks at the files of running cells, for the progress shown
_AGAIN = "running it again without --overwrite"


@dataclass
class SweepReport:
    sweep: Sweep
    actions: Counter[str]  # how many cells were created, resumed or extended, or needed nothing
    failures: list[tuple[Cell, str]] = field(default_factory=list)
    seconds: float = 0.0

    def raise_if_failed(self) -> None:
        if self.failures:
            cell, reason = self.failures[0]
            raise FastneuronError(
                f"{len(self.failures)} of {len(self.sweep.cells)} cells failed (`fastneuron status` lists "
                f"them, and {_AGAIN} retries them), first {describe(cell.coordinates)}: {reason}"
            )


def check_device(sweep: Sweep, device: str, simulate: Simulate | None = None) -> None:
    """Refuse a sweep of which even the smallest cell cannot begin on the device."""
    job = Job(largest_first(sweep.cells)[-1].spec, None, 1, available_memory(), device)
    answer = answer_to(job, simulate) if simulate else _answer_of_a_worker(job)
    if isinstance(answer, Failure):
        raise BadInput(answer.reason)


def _answer_of_a_worker(job: Job) -> Answer:
    worker = Worker()  # not this process, as a GPU may admit only one
    try:
        worker.start(job)
        while isinstance(answer := worker.receive(), str):
            pass
    finally:
        worker.dismiss()
        worker.wait()
    return answer


def run_cells(
    sweep: Sweep, *, threads: int | None, device: str, progress: bool, simulate: Simulate | None = None
) -> SweepReport:
    """Run the unfinished cells. One that fails does not stop the others; a signal saves all, then raises."""
    began = time.perf_counter()
    with stop_on_signals() as stop, stop.at_once(f"{_AGAIN} resumes the sweep"):
        pending = unfinished(sweep.cells)
    report = SweepReport(sweep, Counter(nothing=len(sweep.cells) - len(pending)))
    if simulate:
        pool: _Pool = _InTurn(
            pending, threads, device, report, partial(answer_to, simulate=simulate, progress=progress)
        )
    else:
        pool = _Pool(pending, threads or available_threads(), device, report)
    meter = progress_meter(
        sweep.folder.name, len(sweep.cells), report.actions.total(), unit="cell", shown=progress
    )
    with stop_on_signals() as stop, meter as show:
        try:
            partly_done, look_at = 0.0, time.monotonic() + _LOOK_SECONDS
            while pool.busy or (pool.waiting and not pool.stopped_by):
                pool.stopped_by = stop.signal_number or pool.stopped_by
                if pool.step():
                    partly_done = 0.0
                elif progress and time.monotonic() > look_at:
                    partly_done = sum(_share_done(share.cell) for share in pool.busy.values())
                    look_at = time.monotonic() + _LOOK_SECONDS
                show(report.actions.total() + len(report.failures) + partly_done)
        finally:
            pool.close()
    if pool.waiting:
        number = stop.signal_number or pool.stopped_by or signal.SIGTERM
        raise Stopped(
            f"stopped by {signal.Signals(number).name}; {report.actions.total()} of {len(sweep.cells)} cells "
            f"are done and the others are saved; {_AGAIN} resumes the sweep",
            number,
        )
    report.seconds = time.perf_counter() - began
    return report


def _share_done(cell: Cell) -> float:
    with suppress(FastneuronError):
        return read_header(cell.file).share_done(cell.spec)
    return 0.0


class _Pool:
    """Workers, started as they are needed, and the cells that wait for cores."""

    def __init__(self, cells: list[Cell], cores: int, device: str, report: SweepReport) -> None:
        self.cores, self.memory, self.device, self.report = cores, available_memory(), device, report
        on_cpu = device == "cpu"  # a GPU takes one cell at a time
        self.waiting = deque(
            share_out(cells, cores, self.memory) if on_cpu else (Share(c, cores) for c in cells)
        )
        self.busy: dict[Worker, Share] = {}
        self.idle: list[Worker] = []
        self.stopped_by: int | None = None
        self.said: set[str] = set()

    def step(self) -> bool:
        """Start what fits, and take the answers that come within a tick. Tells whether any did."""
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
            elif received not in self.said:  # every worker would say that it compiles
                self.said.add(received)
                logger.info("%s", received)
        return bool(ready)

    def close(self) -> None:
        for worker in self.busy:
            worker.ask_to_stop()
        for worker in [*self.busy, *self.idle]:
            worker.dismiss()
        for worker in [*self.busy, *self.idle]:
            worker.wait()

    def _start_cells(self) -> None:
        while (
            self.waiting
            and self.waiting[0].threads + sum(s.threads for s in self.busy.values()) <= self.cores
        ):
            share = self.waiting.popleft()
            worker = next((worker for worker in self.idle if worker.alive), None) or Worker()
            self.idle = [other for other in self.idle if other is not worker]
            self.busy[worker] = share
            with suppress(OSError):
                share.cell.log.unlink()
            memory = self.memory * share.threads // self.cores
            worker.start(self._job(share.cell, share.threads, memory))

    def _job(self, cell: Cell, threads: int | None, memory: int) -> Job:
        return Job(cell.spec, str(cell.file), threads, memory, self.device, cell.keepers)

    def _settle(self, share: Share, answer: Answer) -> None:
        if isinstance(answer, RunReport):
            self.report.actions[answer.action] += 1
        elif not isinstance(answer, Failure):
            self.stopped_by = self.stopped_by or answer
            self.waiting.append(share)
        elif share.threads < self.cores:  # it may only have lacked memory: once more, with the whole machine
            self.waiting.append(Share(share.cell, self.cores))
        else:
            reason = answer.reason
            self.report.failures.append((share.cell, reason))
            logger.info("The cell %s failed: %s", describe(share.cell.coordinates), reason)
            if not answer.locked:
                with suppress(OSError):  # the disk may be what failed
                    share.cell.record_failure(reason, answer.details)


class _InTurn(_Pool):
    """No workers: this process runs each cell, with the other ranks."""

    def __init__(
        self,
        cells: list[Cell],
        threads: int | None,
        device: str,
        report: SweepReport,
        answer: Callable[[Job], Answer],
    ) -> None:
        super().__init__(cells, 1, device, report)
        self.threads, self.answer = threads, answer

    def step(self) -> bool:
        if not self.stopped_by:
            share = self.waiting.popleft()
            with suppress(OSError):
                share.cell.log.unlink()
            self._settle(share, self.answer(self._job(share.cell, self.threads, self.memory)))
        return True
