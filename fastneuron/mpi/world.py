"""The messages between ranks. This is the only module that uses mpi4py."""

import math
import os
import time
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np

from fastneuron.engine.ranks import Item, Ranks
from fastneuron.exceptions import BadInput, FastneuronError
from fastneuron.kernels.simd.memory import Array
from fastneuron.resources import is_one_of_several

_BUSY_SECONDS, _NAP_SECONDS = 0.005, 0.0001


@dataclass(frozen=True)
class World(Ranks):
    """All ranks of an MPI job. `Ranks` documents the methods that the engine calls."""

    mpi: Any = None  # the module mpi4py.MPI
    ranks: Any = None  # the communicator of all ranks
    node: Any = None  # the communicator of those that share this node's memory
    _votes: Array = field(default_factory=lambda: np.zeros(3, np.int64))

    def largest(self, value: int, alike: Array | None = None) -> int:
        # One message gives the largest value, and the largest and the least checksum.
        check = 0 if alike is None else zlib.crc32(alike.data)
        self._votes[:] = value, check, -check
        _wait(self.ranks.Iallreduce(self.mpi.IN_PLACE, self._votes, self.mpi.MAX))
        value, most, minus_least = self._votes.tolist()
        if most != -minus_least:
            raise FastneuronError(
                "the ranks no longer agree on the descent, as can happen on unlike CPUs; "
                "run it again on nodes of one kind"
            )
        return value

    def complete(self, arrays: Sequence[Array]) -> None:
        # The arrays go side by side as rows of bytes, so that one message serves them all.
        count = len(arrays[0])
        own = self.share(count)
        tables = [array.reshape(count, -1).view(np.uint8) for array in arrays]
        rows = np.concatenate([table[own.start : own.stop] for table in tables], axis=1)
        rows = self.joined(rows, self.bounds(count))
        first = 0
        for table in tables:
            table[:] = rows[:, first : first + table.shape[1]]
            first += table.shape[1]

    def joined(self, rows: Array, bounds: Sequence[int]) -> Array:
        whole = np.empty((bounds[-1], *rows.shape[1:]), rows.dtype)
        row = _bytes_type(self.mpi, math.prod(rows.shape[1:]) * rows.itemsize)
        counts = [end - first for first, end in pairwise(bounds)]
        _wait(self.ranks.Iallgatherv([rows, len(rows), row], [whole, (counts, bounds[:-1]), row]))
        return whole

    def collected(self, item: Item) -> Iterator[Item]:
        self._meet()
        if self.number:
            self.ranks.send(item, 0)
        else:
            yield item
            yield from (self.ranks.recv(source=rank) for rank in range(1, self.size))

    def from_first(self, item: Any = None) -> Any:
        """The first rank's item, on every rank."""
        self._meet()
        return self.ranks.bcast(item)

    def from_all(self, item: Item) -> list[Item]:
        """All ranks' items in their order, on every rank."""
        self._meet()
        return self.ranks.allgather(item)

    def from_node(self, item: Item) -> list[Item]:
        """The items of the ranks on this node, in their order."""
        return self.node.allgather(item)

    def abort(self, exit_status: int) -> NoReturn:
        """End all ranks at once."""
        self.ranks.Abort(exit_status)
        os._exit(exit_status)  # Abort need not have ended this process yet

    def _meet(self) -> None:
        """Wait for all ranks, so that a blocking call which follows does not spin for long."""
        _wait(self.ranks.Ibarrier())


def _wait(request: Any) -> None:
    """Wait for a request, soon with naps. MPI's own wait would spin on a core that others may need."""
    nap_at = time.monotonic() + _BUSY_SECONDS
    while not request.Test():
        if time.monotonic() < nap_at:
            os.sched_yield()
        else:
            time.sleep(_NAP_SECONDS)


@cache
def _bytes_type(mpi: Any, size: int) -> Any:
    """MPI's type for a row of so many bytes. Messages count rows, since a count has only 32 bits."""
    return mpi.BYTE.Create_contiguous(size).Commit()


@cache
def world() -> World:
    """The ranks that were started with this process. The first call starts MPI."""
    try:
        import mpi4py

        # Only the thread that calls `run` sends messages. With mpi4py's default, which allows all threads at
        # once, Open MPI gives up its fast network where UCX has no thread support. A user's own choice holds.
        vars(mpi4py.rc).setdefault("thread_level", "serialized")
        from mpi4py import MPI
        from mpi4py.util.pkl5 import Intracomm  # for messages over 2 GB
    except (ImportError, RuntimeError) as error:
        if getattr(error, "name", None) == "mpi4py":
            raise BadInput(
                "--mpi needs mpi4py, which is not installed; install fastneuron with its extra, "
                "as in pip install '.[mpi]'"
            ) from None
        raise BadInput(
            f"--mpi needs an MPI library ({str(error).splitlines()[0]}); load the cluster's MPI module, "
            "or on a machine without one, pip install mpich"
        ) from None
    ranks = MPI.COMM_WORLD.Dup()
    if ranks.size == 1 and is_one_of_several():
        raise BadInput(
            "the ranks cannot find each other, so each would make the whole run; start them with the "
            "mpiexec of the MPI that mpi4py uses, or give srun one of the types in `srun --mpi=list`"
        )
    node = ranks.Split_type(MPI.COMM_TYPE_SHARED)
    return World(ranks.rank, ranks.size, node.rank, mpi=MPI, ranks=Intracomm(ranks), node=node)
