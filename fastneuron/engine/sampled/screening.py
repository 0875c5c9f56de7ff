"""Screening's arrays and kernels for a group of starts, and what a checkpoint keeps of them."""

import hashlib
from functools import cache
from importlib.metadata import version

import numpy as np

from fastneuron.engine.sampled import sums
from fastneuron.engine.sampled.workspace import Workspace
from fastneuron.engine.source import Floats
from fastneuron.kernels.descent.rule import Rule
from fastneuron.kernels.descent.starts import Shapes
from fastneuron.kernels.maths.sector import SECTOR_SIZE
from fastneuron.kernels.passes.chunks import Storage
from fastneuron.kernels.screening.anchor import LIMITS, Anchors, adopt, sift
from fastneuron.kernels.screening.forms import add_frozen
from fastneuron.kernels.screening.planning import Planner, review
from fastneuron.kernels.screening.records import Screening, form_fields, plan_fields
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array, aligned_zeros
from fastneuron.kernels.simd.structs import Part, Records


def _plans(workspace: Workspace, count: int) -> Records:
    fields = plan_fields(workspace.model.width, workspace.model.dim)
    return Records(count, {name: ("f8", shape) for name, shape in fields.items()})


@cache
def _release() -> str:
    return version("fastneuron")


def saved_fields(workspace: Workspace) -> Shapes:
    """One field, named after the release and the layout, so that no other takes up these plans."""
    if not workspace.has_lists:
        return {}
    layout = _plans(workspace, 0).array.dtype
    digest = hashlib.sha256(repr(layout).encode()).hexdigest()[:8]
    return {f"plan_{_release()}_{digest}": (layout.itemsize // 8,)}


class Screen:
    def __init__(
        self, workspace: Workspace, rule: Rule, starts: Records, work: Records, storage: Storage
    ) -> None:
        self._workspace, self._storage, size = workspace, storage, workspace.form_size
        self.plans = _plans(workspace, workspace.starts)
        self.forms = Records(workspace.starts, form_fields(size, workspace.form_kinds, workspace.chunks))
        model, records = workspace.model, (starts, work, self.plans, self.forms)
        sizes = sums.shape_of(model), sums.known(model, workspace.coordinates), sums.known(model, size)
        self._screening = Screening(rule, *sizes, model.activation.has_edges, *records)
        self.add_frozen = Part(add_frozen, self._screening, 0)
        self.review = Part(review, self._planner(), 0)

    def saved(self, count: int) -> Floats:
        """A view of the first so many plans."""
        return self.plans.array[:count].view(np.float64).reshape(count, self.plans.array.itemsize // 8)

    def _planner(self) -> Planner:
        """Costs are first reckoned in multiplications of one lane, sixteen to a cycle, fitted to timings."""
        model, size = self._workspace.model, self._workspace.form_size
        sample = model.width * (14 + 8 * model.dim if model.activation.has_edges else 8 + 5 * model.dim)
        grams = size * (size + 4) / 2 + 2 * size, size * (size + 4) / 2 + 2 * size**2 + 6 * size
        forms = size**2, 3 * size**2
        return Planner(
            self._screening,
            self._storage.rooms,
            advance=3.0 if any(self._workspace.list_numbers) else 1.0,  # making samples dwarfs sifting them
            kinds=1 + (self._workspace.form_kinds > 1),
            sifting=(1.4 + grams[0] / sample, 1.8 + grams[1] / sample),
            anchoring=((4000 + 60 * forms[0]) / sample, (4000 + 60 * forms[1]) / sample),
            stepping=((2000 + 2 * forms[0]) / sample, (2500 + 2 * forms[1]) / sample),
        )

    def anchoring_parts(self, remote: bool, origins: Array) -> tuple[Part, Part]:
        """One thread's `sift` and `adopt`."""
        workspace, tiles = self._workspace, sums.block_tiles(self._workspace.model)
        anchors = Anchors(
            workspace.model.sigma,
            self._screening,
            self._storage,
            workspace.chunk_samples,
            workspace.longest_packed,
            remote,
            origins,
            sectors=aligned_zeros((workspace.model.width, SECTOR_SIZE)),
            limits=aligned_zeros((workspace.model.width, LIMITS)),
            weights=aligned_zeros((workspace.model.width, 3, LANES)),
            features=aligned_zeros((tiles, workspace.form_size, LANES)),
            bands=aligned_zeros((tiles, (workspace.form_kinds - 1) * workspace.form_size, LANES)),
            chosen=aligned_zeros(((tiles + 1) * LANES,), np.int32),
        )
        return Part(sift, anchors, 0, 0, False, self._storage.tiles), Part(adopt, anchors, 0)
