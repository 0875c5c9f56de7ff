"""The first rank does a job as it would alone, and calls the others to each simulation that it makes.

The others wait in `_follow` for its three calls: `_MakeSimulation`, `_Advance` and `_End`.
So only the first rank plans and writes, with the same code as a run without MPI.
"""

import gc
import logging
import os
import pickle
import sys
import threading
import traceback
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import NamedTuple, TypeVar

from fastneuron.arrays import State
from fastneuron.engine import Rows, Simulation
from fastneuron.engine.cuda.sharing import gpu_share
from fastneuron.exceptions import BadInput, FastneuronError, ending_of, reason_of
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.mpi.wishes import Wish, check_alike
from fastneuron.mpi.world import World, world
from fastneuron.resources import available_memory, available_threads, own_cores, using_mpi
from fastneuron.signals import StopRequest, stop_on_signals
from fastneuron.single_run import Simulate
from fastneuron.spec import Spec

logger = logging.getLogger("fastneuron")

_JobResult = TypeVar("_JobResult")


class _MakeSimulation(NamedTuple):
    spec_text: str
    threads: int | None
    device: str


class _Advance(NamedTuple):
    state: State


class _End(NamedTuple):
    """The job is over, with this result or this error."""

    result: object
    error: Exception | None


def on_all_ranks(job: Callable[[Simulate], _JobResult], wish: Wish | None = None) -> _JobResult:
    """Run `job` on the first rank. Every rank calls this, and gets that job's result or error.

    The job is given a function that makes a simulation on all ranks. It is refused if their wishes differ.
    """
    ranks = world()
    with stop_on_signals() as stop, stop.patient(), using_mpi(), _all_or_none(ranks):
        wishes = ranks.from_all(wish)

        def checked_job(simulate: Simulate) -> _JobResult:
            check_alike(wishes)
            return job(simulate)

        end = _follow(ranks, stop) if ranks.number else _lead(ranks, stop, checked_job)
    if end.error:
        raise end.error
    return end.result  # type: ignore[return-value]


def stop_if_any_was_asked() -> None:
    """Every rank calls this. If a signal has come to any of them, all raise Stopped."""
    with stop_on_signals() as stop:
        _share_signal(world(), stop)
        stop.raise_if_requested()


def _share_signal(ranks: World, stop: StopRequest) -> None:
    """Every rank calls this. A signal that has come to any of them then counts for all."""
    if signal_number := ranks.largest(stop.signal_number or 0):
        stop.note(signal_number)


@contextmanager
def _all_or_none(ranks: World) -> Iterator[None]:
    """End all ranks if this block fails, since the others would wait for this one forever."""
    try:
        yield
    except BaseException as error:
        if ranks.size == 1:
            raise
        message, exit_status = ending_of(error)
        if os.environ.get("FASTNEURON_TRACEBACK"):
            traceback.print_exc()
        print(f"Rank {ranks.number}: {message}", file=sys.stderr, flush=True)
        ranks.abort(exit_status)


def _lead(ranks: World, stop: StopRequest, job: Callable[[Simulate], object]) -> _End:
    """The first rank's part: do the job, and tell the others how it ended."""

    def simulate(spec: Spec, threads: int | None, device: str) -> Simulation:
        call = _MakeSimulation(spec.to_toml(), threads, device)
        ranks.from_first(call)
        return _make_together(ranks, stop, call, spec)

    try:
        end = _End(job(simulate), error=None)
    except Exception as error:
        ranks.from_first(_End(result=None, error=_portable(error)))
        return _End(result=None, error=error)
    ranks.from_first(end)
    return end


def _follow(ranks: World, stop: StopRequest) -> _End:
    """Any other rank's part: do what the first one calls for, until its job ends."""
    level = logger.level
    logger.setLevel(logging.ERROR)  # The first rank logs the same.
    simulation = None
    try:
        while not isinstance(call := ranks.from_first(), _End):
            if isinstance(call, _MakeSimulation):
                simulation = None  # This frees the samples of the one before.
                with suppress(FastneuronError):  # The first rank has the same error, and reports it.
                    simulation = _make_together(ranks, stop, call)
            elif simulation:
                for _ in simulation.advance_together(call.state, stop):
                    pass
        return call
    finally:
        logger.setLevel(level)


def _portable(error: Exception) -> Exception:
    """The error as another rank can receive it: itself if it survives pickling, and else its text."""
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        return FastneuronError(repr(error))


def _make_together(
    ranks: World, stop: StopRequest, call: _MakeSimulation, spec: Spec | None = None
) -> "_SharedSimulation":
    """Make this rank's simulation, as every rank must at once. Only the first has the `spec` ready.

    All ranks plan alike, with the least threads and memory that any has. If one fails, all raise its error.
    """
    gc.collect()  # The samples of the run before must not count as memory in use.
    cores = ranks.from_node(own_cores())
    rivals = sum(bool(theirs & cores[ranks.number_on_node]) for theirs in cores)
    mine = available_threads(len(cores), rivals), available_memory(len(cores))
    least_threads, memory = map(min, zip(*ranks.from_all(mine), strict=True))
    gpu = None
    if call.device == "cuda":
        shares = ranks.from_all(gpu_share(ranks.number_on_node, ranks.from_node))
        gpu = min(filter(None, shares), default=None)
    answer: object  # what must be equal on all ranks, or why this one failed
    try:
        spec = spec or Spec.from_toml(call.spec_text)
        simulation = _SharedSimulation(spec, call.threads or least_threads, call.device, ranks, memory, gpu)
        simulation.signals = stop
        answer = version("fastneuron"), LANES, simulation.data_digest, simulation.common_choices
    except Exception as error:
        answer = error if isinstance(error, FastneuronError) else FastneuronError(reason_of(error))
    answers = ranks.from_all(answer)
    for rank, each in enumerate(answers):
        if isinstance(each, FastneuronError):
            raise type(each)(f"on rank {rank}, {each}") if rank else each
    if any(each != answer for each in answers):
        raise BadInput(
            "the ranks differ in their kind of CPU or GPU, their release of fastneuron or their data.file; "
            "run on nodes of one kind, which see the same files"
        )
    return simulation


class _SharedSimulation(Simulation):
    """One rank's part of a simulation. The first rank calls `advance`, which sets the others going too."""

    ranks: World
    signals: StopRequest

    def advance(self, state: State, stop: Callable[[], bool] = lambda: False) -> Generator[Rows, None, None]:
        self.ranks.from_first(_Advance(state))
        yield from self.advance_together(state, stop)

    def advance_together(self, state: State, stop: Callable[[], bool]) -> Generator[Rows, None, None]:
        """Advance on this rank, as every rank must at once.

        If the caller closes this generator, as on a full disk, that acts as a stop. It runs on without
        yielding until the ranks have stopped together.
        """
        left = threading.Event()
        with _all_or_none(self.ranks):
            for rows in super().advance(state, lambda: left.is_set() or stop()):
                try:
                    if not left.is_set():
                        yield rows
                except GeneratorExit:
                    left.set()
            _share_signal(self.ranks, self.signals)
