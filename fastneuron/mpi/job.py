"""The first rank does a job as it would alone, and calls the others to each simulation that it makes."""

import gc
import logging
import os
import pickle
import sys
import threading
import traceback
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import NamedTuple, TypeVar

from fastneuron.engine import Rows, Simulation
from fastneuron.engine.cuda.sharing import gpu_share
from fastneuron.engine.source import State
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
    result: object
    error: Exception | None


def on_all_ranks(job: Callable[[Simulate], _JobResult], wish: Wish | None = None) -> _JobResult:
    """Every rank calls this, and gets the result or the error of the first rank's `job`.

    The job is refused if the ranks' wishes differ.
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
    if signal_number := ranks.largest(stop.signal_number or 0):
        stop.note(signal_number)


@contextmanager
def _all_or_none(ranks: World) -> Iterator[None]:
    """Where the others would wait for this rank forever, its failure ends them all."""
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
    def simulate(spec: Spec, threads: int | None, device: str) -> Simulation:
        ranks.from_first(_MakeSimulation(spec.to_toml(), threads, device))
        return _make_together(ranks, stop, lambda: spec, threads, device)

    try:
        end = _End(job(simulate), None)
    except Exception as error:
        ranks.from_first(_End(None, _portable(error)))
        return _End(None, error)
    ranks.from_first(end)
    return end


def _follow(ranks: World, stop: StopRequest) -> _End:
    level, simulation = logger.level, None
    logger.setLevel(logging.ERROR)  # the first rank says the same
    try:
        while not isinstance(call := ranks.from_first(), _End):
            if isinstance(call, _MakeSimulation):
                simulation = None
                try:
                    simulation = _make_together(
                        ranks, stop, lambda: Spec.from_toml(call.spec_text), *call[1:]
                    )
                except FastneuronError:
                    continue  # the first rank has the same error
            elif simulation:
                for _ in simulation.advance_together(call.state, stop):
                    pass
        return call
    finally:
        logger.setLevel(level)


def _portable(error: Exception) -> Exception:
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        return FastneuronError(repr(error))


def _make_together(
    ranks: World, stop: StopRequest, spec: Callable[[], Spec], threads: int | None, device: str
) -> "_SharedSimulation":
    """All ranks plan alike, with the least that any has. If one cannot begin, all raise its error."""
    gc.collect()  # the samples of the run before must not count as memory in use
    cores = ranks.from_node(own_cores())
    rivals = sum(bool(theirs & cores[ranks.number_on_node]) for theirs in cores)
    mine = available_threads(len(cores), rivals), available_memory(len(cores))
    least_threads, memory = map(min, zip(*ranks.from_all(mine), strict=True))
    shares = ranks.from_all(gpu_share(ranks.number_on_node, ranks.from_node)) if device == "cuda" else []
    gpu = min(filter(None, shares), default=None)
    answer: object
    try:
        simulation = _SharedSimulation(spec(), threads or least_threads, device, ranks, memory, gpu)
        simulation.signals, answer = (
            stop,
            (version("fastneuron"), LANES, simulation.data_digest, simulation.plan),
        )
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
    ranks: World
    signals: StopRequest

    def advance(self, state: State, stop: Callable[[], bool] = lambda: False) -> Generator[Rows, None, None]:
        self.ranks.from_first(_Advance(state))
        yield from self.advance_together(state, stop)

    def advance_together(self, state: State, stop: Callable[[], bool]) -> Generator[Rows, None, None]:
        """If the reader leaves, as on a full disk, the ranks still stop together."""
        left = threading.Event()
        with _all_or_none(self.ranks):
            for rows in super().advance(state, lambda: left.is_set() or stop()):
                try:
                    if not left.is_set():
                        yield rows
                except GeneratorExit:
                    left.set()
            _share_signal(self.ranks, self.signals)
