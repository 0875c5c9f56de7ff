"""One rank of a timed run. The first prints the seconds and the messages as JSON."""

import json
import sys
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import fastneuron
from bench.timing import seconds_of
from fastneuron.kernels.simd.memory import Array
from fastneuron.mpi.world import World, world
from fastneuron.spec import Spec, load_spec

_WARMING = {"descent.steps": 300, "data.samples": 1_000_000}


def counting() -> Counter[str]:
    """From now on, count the collectives by kind, and the bytes that each rank ends up with."""
    counts = Counter[str]()
    largest, complete, joined = World.largest, World.complete, World.joined
    kind = "lists"

    def counted_largest(self: World, value: int, alike: Array | None = None) -> int:
        counts["votes"] += 1
        return largest(self, value, alike)

    def counted_complete(self: World, arrays: Sequence[Array]) -> None:
        nonlocal kind
        kind = "anchors" if arrays[0].dtype.kind == "i" else "sums" if arrays[0].ndim > 1 else "losses"
        complete(self, arrays)
        kind = "lists"

    def counted_joined(self: World, rows: Array, bounds: Sequence[int]) -> Array:
        whole = joined(self, rows, bounds)
        counts.update({kind: 1, f"{kind} bytes": whole.nbytes})
        return whole

    World.largest, World.complete, World.joined = counted_largest, counted_complete, counted_joined
    return counts


def exchange_seconds(ranks: World, chunks: int, values: int) -> float:
    """Of one round's vote and exchange, with so many numbers for each of so many chunks."""
    arrays, best = [np.zeros((chunks, values - 1)), np.zeros(chunks)], np.inf
    for _ in range(50):
        began = time.perf_counter()
        ranks.largest(0)
        ranks.complete(arrays)
        best = min(best, time.perf_counter() - began)
    return best


def main(folder: Path, threads: int, chunks: int, values: int) -> None:
    spec, ranks = Spec.from_toml((folder / "spec.toml").read_text()), world()
    options = {"threads": threads, "mpi": True, "overwrite": True, "progress": False}
    fastneuron.run(load_spec(spec, _WARMING), folder / "run.h5", **options)
    exchange, counts = exchange_seconds(ranks, chunks, values), counting()
    seconds = seconds_of(lambda: fastneuron.run(spec, folder / "run.h5", **options))
    if ranks.number == 0:
        print(json.dumps({"seconds": seconds, "exchange": exchange, **counts}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
