"""The GPU memory that a rank may plan with, where several ranks may have the same GPU."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple


class GpuShare(NamedTuple):
    """What one rank has of a GPU."""

    free_bytes: int  # for this rank
    ranks: int  # on that GPU


def gpu_share(number_on_node: int, from_node: Callable[[str | None], list[str | None]]) -> GpuShare | None:
    """Select this rank's GPU, and divide its free memory equally among the ranks that have the same one.

    All ranks of a node call this together; `from_node` gathers an item from each of them. Without a working
    GPU it gives None, since the others would wait forever if it raised. Making the source then tells what is
    wrong.
    """
    uuid = None
    with contextlib.suppress(Exception):
        from fastneuron.kernels.cuda import device

        if not device.what_is_missing(number_on_node or None):
            device.free_unused()
            uuid = device.current_uuid()
    ranks = from_node(uuid).count(uuid)
    # By now every rank has its context on the GPU, and has given up the samples of an earlier run.
    with contextlib.suppress(Exception):
        if uuid:
            return GpuShare(device.current_device().free_bytes // ranks, ranks)
    return None
