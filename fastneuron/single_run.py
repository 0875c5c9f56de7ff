"""One run from its spec to its file: create, resume or extend it, and save it when told to stop.

The engine gives rows in batches, and the store writes them. Every few seconds a commit makes them safe,
together with a checkpoint. Numba is imported only once there is work to do.
"""

import logging
import os
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastneuron.arrays import Integers, State
from fastneuron.exceptions import UnusableFile
from fastneuron.overwriting import OverwriteMark
from fastneuron.progress import progress_meter
from fastneuron.resources import advice_on_mpi
from fastneuron.signals import StopRequest, stop_on_signals
from fastneuron.spec import Spec
from fastneuron.store import DIVERGED, FINISHED, RUNNING, checkpoint
from fastneuron.store.existing import (
    Action,
    Decision,
    WrittenMeanwhile,
    check_same_samples,
    decide,
    larger_in_file,
)
from fastneuron.store.header import count_outcomes
from fastneuron.store.lock import writer_lock
from fastneuron.store.origin import Origin, named_origin
from fastneuron.store.rawfile import beside, explained_write_errors
from fastneuron.store.reading import opened
from fastneuron.store.writer import RunWriter, run_variables

if TYPE_CHECKING:
    from fastneuron.engine import Simulation

logger = logging.getLogger("fastneuron")

FIRST_COMMIT_SECONDS = 0.5  # A shorter run is written once, with one sync.
COMMIT_SECONDS = 3.0
# The first commit fills the rows that have not come yet. In a large file it is put off by as long as that
# takes at this rate, in case the run fills them by then.
_BYTES_A_SECOND = 2e8
SLOWEST_COMMIT_SECONDS = 30.0  # On a slow disk, commits are up to this far apart.
SHOW_SECONDS = 0.2
_NOTHING_LOST = "run the same command again to go on"

Simulate = Callable[[Spec, int | None, str], "Simulation"]  # It takes a spec, threads and a device.


@dataclass(frozen=True)
class RunReport:
    """What one call of `run_single` did. The defaults are those of a call that had nothing to do."""

    path: Path
    spec: Spec  # what the file holds; its horizon may exceed the one asked for
    action: Action
    outcomes: dict[str, int]  # how many starts are running, finished and diverged
    seconds: float = 0.0
    steps: int = 0  # evaluated by this call, summed over the starts
    threads: int = 0
    device_name: str = ""
    compile_seconds: float = 0.0  # a part of `seconds`
    ranks: int = 1

    @property
    def samples(self) -> int:
        """How many samples full passes would have gone through in those steps."""
        each = self.spec.mini_batch or self.spec.data.samples
        return 0 if self.spec.data.mode == "population" else self.steps * each


def run_single(
    spec: Spec,
    path: str | os.PathLike[str],
    *,
    threads: int | None = None,
    device: str = "cpu",
    overwrite: bool = False,
    progress: bool = True,
    simulate: Simulate | None = None,
    keepers: Sequence[Path] = (),
) -> RunReport:
    """Bring the file at `path` up to `spec`. After a stop signal it saves, then raises Stopped.

    Without `progress` it neither shows progress nor logs what it is doing. The `keepers` are other files
    that may hold a copy of the spec's origin.
    """
    began = time.perf_counter()
    path = Path(path)
    again = "run it again without --overwrite" if overwrite else "run the same command again"
    with stop_on_signals() as stop, explained_write_errors(path), ExitStack() as cleanup:
        with stop.at_once(_NOTHING_LOST):
            target = Path(os.path.realpath(path))  # A symbolic link stays one.
            mark = None
            if overwrite and target.name:
                mark = OverwriteMark(beside(target, "overwritten"), [spec.to_toml()])
                overwrite = not mark.spares(path)
            decision = decide(spec, path, overwrite)
            if progress:
                _announce(decision, spec, path)
            if decision.action == "nothing" and decision.header:
                return RunReport(path, decision.spec, decision.action, decision.header.outcomes)
            origin = None
            if start_from := spec.student.start_from:
                origin = named_origin(start_from, spec.student.origin, [path, *keepers])
            from numba.core.event import install_timer

            from fastneuron.engine import Simulation

            compiling: list[float] = []
            cleanup.enter_context(install_timer("numba:compile", compiling.append))
            simulation = (simulate or Simulation)(decision.spec, threads, device)
        target.parent.mkdir(parents=True, exist_ok=True)
        cleanup.enter_context(writer_lock(target))
        # Making the simulation took time, and the file was not locked meanwhile.
        if (under_lock := decide(spec, path, overwrite)) != decision:
            raise WrittenMeanwhile(
                f"{path} was just written by another process", f"run the same command again{advice_on_mpi()}"
            )
        if under_lock.header:
            check_same_samples(path, under_lock.header, spec, simulation.data_digest)
        state = np.zeros(decision.spec.repeats, simulation.state_type)
        with stop.at_once(_NOTHING_LOST):
            writer = _open_writer(decision, target, simulation, state, origin, cleanup)
        if origin:
            simulation.start_from(state, origin.parts)
        cleanup.enter_context(explained_write_errors(path, again))
        steps_before = int(simulation.steps_done(state).sum())
        whole_start = decision.spec.descent.steps + 1.0  # Step 0 is evaluated too.
        show = None
        for _ in _advance(decision.spec, simulation, state, writer, stop, mark):
            done = np.where(simulation.diverged(state), whole_start, simulation.steps_done(state)).sum()
            if show:
                show(done)
            else:  # The meter begins this late so that compiling does not enter its estimate of the time.
                meter = progress_meter(path.name, whole_start * len(state), done, shown=progress)
                show = cleanup.enter_context(meter)
        outcomes = count_outcomes(_counters(decision.spec, simulation, state)[1])
        if outcomes["running"]:
            stop.raise_if_requested(f"{path} is saved; {again} to resume")
    return RunReport(
        path,
        decision.spec,
        decision.action,
        outcomes,
        seconds=time.perf_counter() - began,
        steps=int(simulation.steps_done(state).sum()) - steps_before,
        threads=simulation.threads,
        device_name=simulation.device_name,
        compile_seconds=sum(compiling),
        ranks=simulation.ranks.size,
    )


def _announce(decision: Decision, asked: Spec, path: Path) -> None:
    """Log what will be done to an existing file, and where it keeps other values than were asked."""
    for key in sorted(asked.chosen):
        if (value := decision.spec.value(key)) != asked.value(key):
            logger.info("%s keeps the default %s = %s that it was made with", path, key, value)
    larger = larger_in_file(decision.spec, asked)
    kept = f"; it keeps {larger}, as a result never shrinks" if larger else ""
    if decision.action == "nothing":
        logger.info("Nothing to do: %s already holds this run%s", path, kept)
    elif decision.header:
        verb = "Resuming" if decision.action == "resumed" else "Extending"
        logger.info("%s %s from %d%%%s", verb, path, 100 * decision.header.share_done(decision.spec), kept)


def _open_writer(
    decision: Decision,
    path: Path,
    simulation: "Simulation",
    state: State,
    origin: Origin | None,
    cleanup: ExitStack,
) -> RunWriter:
    """A writer for the run's file, closed by `cleanup`. If an old file goes on, `state` gets its checkpoint.

    A resumed run is written in place if its file allows that. Any other gets a draft with the old rows.
    """
    recording = decision.spec.recording
    variables = run_variables(recording, state, simulation.columns, simulation.constants)
    constants = {name: values for name, (_, values) in simulation.constants.items()}
    if origin:
        variables, constants = variables | origin.variables, constants | origin.arrays
    attrs = _attributes(decision.spec, simulation)
    if decision.header is None:
        writer = cleanup.enter_context(closing(RunWriter.drafted(path, variables, attrs)))
        writer.blank(recording, constants)
        return writer
    with opened(path) as old, explained_write_errors(path):
        if (serial := checkpoint.restore(old, path, decision.header.spec, state)) is None:
            raise UnusableFile(
                f"{path} can be read but not continued: its checkpoint is damaged",
                "choose another output, or run it anew with --overwrite",
            )
        if decision.action == "resumed" and (kept := RunWriter.in_place(path, variables, old, serial)):
            return cleanup.enter_context(closing(kept))
        writer = cleanup.enter_context(closing(RunWriter.drafted(path, variables, attrs, old)))
        writer.blank(recording, constants)
        writer.copy_rows(old, recording.rows_before(simulation.steps_done(state)), simulation.completed)
        return writer


def _advance(
    spec: Spec,
    simulation: "Simulation",
    state: State,
    writer: RunWriter,
    stop: StopRequest,
    mark: OverwriteMark | None,
) -> Iterator[None]:
    """Step to the end or to a stop, with a commit every few seconds and a last one.

    It yields when progress is worth showing: not after every batch, as that takes a look at all starts. The
    `mark` is left after the first commit, since that replaces the overwritten file.
    """
    is_saved = False

    def commit() -> None:
        nonlocal mark, is_saved
        writer.commit(state, *_counters(spec, simulation, state))
        is_saved = True
        if mark:
            mark.leave()
            mark = None

    shown = time.monotonic()
    due = shown + max(FIRST_COMMIT_SECONDS, min(writer.untouched_bytes / _BYTES_A_SECOND, COMMIT_SECONDS))
    with closing(simulation.advance(state, stop)) as batches:
        with stop.at_once(_NOTHING_LOST):  # The first rows may wait for the compiler.
            rows = next(batches, None)
        while rows is not None:
            writer.write_rows(rows.repeat, rows.first, rows.length, rows.values)
            is_saved = False
            now = time.monotonic()
            if now >= due:
                commit()
                took = time.monotonic() - now
                due = now + took + min(max(COMMIT_SECONDS, 20 * took), SLOWEST_COMMIT_SECONDS)
            if now - shown >= SHOW_SECONDS:
                shown = now
                yield
            rows = next(batches, None)
    if not is_saved:  # A large state takes a second or more to write, and a stop should not wait twice.
        commit()


def _counters(spec: Spec, simulation: "Simulation", state: State) -> tuple[Integers, NDArray[np.int8]]:
    """The file's `rows_done` and `outcome` for this state."""
    steps_done = simulation.steps_done(state)
    outcome = np.select(
        [simulation.diverged(state), steps_done > spec.descent.steps], [DIVERGED, FINISHED], RUNNING
    )
    return spec.recording.rows_before(steps_done), outcome.astype(np.int8)


def _attributes(spec: Spec, simulation: "Simulation") -> dict[str, Any]:
    """The file's attributes: its spec, and where and with what it was run."""
    attrs = {"spec": spec.to_toml(), "host": socket.gethostname(), "device": simulation.device_name}
    if simulation.data_digest:
        attrs["data_digest"] = simulation.data_digest
    return attrs | _versions()


@cache
def _versions() -> dict[str, str]:
    return {f"{package}_version": version(package) for package in ("fastneuron", "numba", "numpy")}
