"""Two ranks beside two threads, the messages between them, and from those a model of many nodes."""

import json
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from bench.effort import Effort
from bench.report import Table, count, duration, figure
from bench.runner import BenchFailure, scratch_folder
from bench.starts import from_converging_start
from bench.works import described, fixed, steps
from fastneuron.engine.draws import Purpose
from fastneuron.engine.memory import Budget
from fastneuron.engine.sampled.samples import Samples
from fastneuron.engine.sampled.workspace import Workspace
from fastneuron.resources import size_text
from fastneuron.spec import Spec, load_spec

WORK = fixed(1, 2e8) | steps(1e5)
QUICK_SAMPLES = 1e6  # fewer would not be divided

# The modelled cluster: one rank on each node.
SAMPLES, NODES, NODE_BYTES = 1e12, 256, 256 * 10**9
NODE_SPEED = 16  # in cores of this machine; memory's bandwidth holds a larger node back
LATENCY_SECONDS, BYTES_A_SECOND = 50e-6, 10e9  # of a collective over all nodes

_MPIEXEC = [
    Path(sys.executable).with_name("mpiexec"),
    "-launcher",
    "fork",
    "-hosts",
    "127.0.0.1",
    "-iface",
    "lo",
]
_LOOPBACK = {"UCX_NET_DEVICES": "lo", "FI_TCP_IFACE": "lo"}
_KINDS = {
    "votes": "whether to go on",
    "sums": "chunks' sums",
    "anchors": "chunks' counts and forms",
    "lists": "a short list's samples",
    "losses": "recorded rows' losses",
}


def _workspace(spec: Spec, ranks: int) -> Workspace:
    return Workspace.fitted(spec, Samples.of(spec, Purpose.TRAINING), 1, Budget.of(spec, NODE_BYTES), ranks)


def _measured(spec: Spec, ranks: int, threads: int, large: Workspace) -> Counter[str]:
    if not _MPIEXEC[0].exists():
        raise BenchFailure("it needs pip install mpi4py mpich")
    with scratch_folder() as folder:
        (folder / "spec.toml").write_text(spec.to_toml())
        rank = [sys.executable, "-m", "bench.on_ranks", folder, threads, large.chunks, large.model.size + 1]
        words = map(str, [*_MPIEXEC, "-n", ranks, *rank])
        done = subprocess.run(list(words), env=os.environ | _LOOPBACK, capture_output=True, text=True)
    if done.returncode:
        raise BenchFailure(done.stderr)
    return Counter(json.loads(done.stdout))


def _model(spec: Spec, large: Workspace, measured: Counter[str]) -> Iterator[dict[str, str]]:
    small = _workspace(spec, 2)
    chunks, share = large.chunks / small.chunks, large.longest_packed / small.longest_packed

    def messages(number: float, size: float) -> float:
        return number * 2 * LATENCY_SECONDS + size / BYTES_A_SECOND

    rounds = spec.descent.steps + 1
    sums = 8 * large.chunks * (large.model.size + 1)
    parts = {
        "making the samples, and all passes": 2
        * measured["seconds"]
        * SAMPLES
        / spec.data.samples
        / (NODES * NODE_SPEED),
        f"a round at every step, of {size_text(sums)}": messages(rounds, rounds * sums)
        + rounds * measured["exchange"],
        "anchors and short lists": messages(
            measured["anchors"] + measured["lists"],
            chunks * measured["anchors bytes"] + share * measured["lists bytes"],
        ),
    }
    for name, seconds in (parts | {"time in all": sum(parts.values())}).items():
        yield {"part": name, "modelled": duration(seconds)}
    yield {"part": "samples on a node", "modelled": size_text(large.stored * large.samples.nbytes / NODES)}
    yield {"part": "room for lists and sums on a node, at most", "modelled": size_text(large.start_bytes)}


def tables(effort: Effort) -> Iterator[Table]:
    if not effort.wants(described(WORK)):
        return
    spec = effort.spec(from_converging_start(effort, WORK))
    spec = load_spec(spec, {"data.samples": QUICK_SAMPLES} if effort.quick else {})
    large = _workspace(load_spec(spec, {"data.samples": SAMPLES}), NODES)
    turns = [[_measured(spec, *each, large) for each in ((1, 2), (2, 1))] for _ in range(effort.rounds)]
    threads, ranks = (min(side, key=lambda run: run["seconds"]) for side in zip(*turns, strict=True))

    share = threads["seconds"] / ranks["seconds"]
    row = {
        "work": described(WORK),
        "1 rank × 2 threads": duration(threads["seconds"]),
        "2 ranks × 1 thread": duration(ranks["seconds"]),
        "speed": f"{figure(100 * share)}%",
    }
    yield Table("Ranks beside threads", [row], "One call of `run`, after a short one that loads the kernels.")
    rows = [
        {
            "collective": name,
            "count": f"{ranks[kind]:,}",
            "mean size": size_text(ranks[f"{kind} bytes"] / ranks[kind] or 24),
        }
        for kind, name in _KINDS.items()
        if ranks[kind]
    ]
    yield Table("The two ranks' messages", rows, "The size is what each rank holds afterwards.")
    yield Table(
        f"A model of n = {count(SAMPLES)} on {NODES} nodes",
        _model(spec, large, ranks),
        f"Nothing of this size has run. A node is taken as {NODE_SPEED} of this machine's cores with "
        f"{size_text(NODE_BYTES)}, and a collective as {duration(LATENCY_SECONDS)} plus its size at "
        f"{size_text(BYTES_A_SECOND)}/s. The measured work grows with n, and the measured messages with the "
        "chunks and the longest short list. Every step is charged a round, though many need none, with the "
        f"{duration(ranks['exchange'])} on top that one of its size took here.",
    )
