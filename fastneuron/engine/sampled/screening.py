"""Screening's arrays and kernels for a group of starts, and what a checkpoint keeps of them.

`kernels/screening/__init__.py` explains screening and its terms.
"""

import hashlib
from functools import cache
from importlib.metadata import version

import numpy as np

from fastneuron.arrays import Floats
from fastneuron.engine.sampled import sums
from fastneuron.engine.sampled.patterns import part_cost
from fastneuron.engine.sampled.workspace import CACHE_BYTES, Workspace
from fastneuron.kernels.descent.rule import Rule
from fastneuron.kernels.descent.starts import Shapes
from fastneuron.kernels.maths.sector import SECTOR_SIZE
from fastneuron.kernels.passes.chunks import Storage
from fastneuron.kernels.screening.anchor import Anchors, adopt, sift
from fastneuron.kernels.screening.forms import BANDED_KINDS, add_frozen
from fastneuron.kernels.screening.margins import LIMITS
from fastneuron.kernels.screening.planning import Planner, review
from fastneuron.kernels.screening.records import Screening, frozen_fields, plan_fields
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array, aligned_zeros
from fastneuron.kernels.simd.structs import Part, Records

_SIFTED_TILES = 16  # at a time, so that their features stay near the first cache


def _plans(workspace: Workspace, count: int) -> Records:
    fields = plan_fields(workspace.model.width, workspace.model.dim)
    return Records(count, {name: ("f8", shape) for name, shape in fields.items()})


@cache
def _release() -> str:
    return version("fastneuron")


def saved_fields(workspace: Workspace) -> Shapes:
    """The field of a start's state that holds its plan, if the run has lists.

    Its name has the release and a digest of the plan's layout. So another release finds no plan and begins a
    new one, and plans need no migration. `store/checkpoint.py` knows a plan by the pattern of this name.
    """
    if not workspace.has_lists:
        return {}
    layout = _plans(workspace, 0).array.dtype
    digest = hashlib.sha256(repr(layout).encode()).hexdigest()[:8]
    return {f"plan_{_release()}_{digest}": (layout.itemsize // 8,)}


class Screen:
    """The plans and the frozen records of a group of starts, and screening's kernels joined to them."""

    def __init__(
        self, workspace: Workspace, rule: Rule, starts: Records, work: Records, storage: Storage
    ) -> None:
        self._workspace, self._storage = workspace, storage
        model, size = workspace.model, workspace.form_size
        fields = frozen_fields(size, workspace.form_kinds, workspace.chunks, workspace.pattern_sizes.size)
        self.plans, self.frozen = _plans(workspace, workspace.starts), Records(workspace.starts, fields)
        self._screening = Screening(
            rule,
            sums.shape_of(model),
            coordinates=sums.compiled_size(model, workspace.coordinates),
            size=sums.compiled_size(model, size),
            has_edges=model.activation.has_edges,
            starts=starts,
            work=work,
            plans=self.plans,
            frozen=self.frozen,
        )
        self.add_frozen = Part(add_frozen, self._screening, index=0)
        self.review = Part(review, self._planner(), index=0)

    def saved(self, count: int) -> Floats:
        """A writable view of the first `count` plans, with each as the flat row that a state holds."""
        return self.plans.array[:count].view(np.float64).reshape(count, self.plans.array.itemsize // 8)

    def _planner(self) -> Planner:
        """The planner, with this model's costs in samples of a pass.

        They are first reckoned in multiplications of one lane, 35 to a nanosecond, with factors fitted to
        timings.
        """
        workspace, model, size = self._workspace, self._workspace.model, self._workspace.form_size
        reading = (6.5 if workspace.samples.nbytes > CACHE_BYTES else 3.0) * workspace.samples.rows
        staging = 21 if model.activation.has_edges else 7
        staging = staging if model.is_network else 0
        sample = reading + model.width * (1.25 * model.sigma.lines * workspace.coordinates + staging)
        sorting = sample + 15 + 4 * model.width
        # Each pair is for a plain and for a banded list.
        grams = workspace.pattern_sizes.sample_cost, size * (size + 4) / 2 + 2 * size**2 + 6 * size
        forms = size**2, 3 * size**2
        parts = [
            part_cost(numbers, workspace.chunks) for numbers in (workspace.pattern_sizes.part_size, forms[1])
        ]
        return Planner(
            self._screening,
            self._storage.rooms,
            advance=3.0 if any(workspace.list_numbers) else 0.7,  # Making samples dwarfs sifting them.
            list_types=2 if workspace.form_kinds > 1 else 1,
            sifting=((sorting + grams[0]) / sample, (sorting + grams[1]) / sample),
            chunking=(parts[0] / sample, parts[1] / sample),
            anchoring=((8000 + 60 * forms[0]) / sample, (8000 + 60 * forms[1]) / sample),
            stepping=((2000 + 2 * forms[0]) / sample, (2500 + 2 * forms[1]) / sample),
        )

    def anchoring_parts(self, remote: bool, origins: Array) -> tuple[Part, Part]:
        """One thread's `sift` and `adopt`. Its maker leaves the indices of its samples in `origins`."""
        workspace, tiles = self._workspace, min(_SIFTED_TILES, sums.block_tiles(self._workspace.model))
        anchors = Anchors(
            workspace.model.sigma,
            self._screening,
            self._storage,
            workspace.pattern_sizes.tables(),
            workspace.chunk_samples,
            workspace.longest_packed,
            remote,
            origins,
            sectors=aligned_zeros((workspace.model.width, SECTOR_SIZE)),
            limits=aligned_zeros((workspace.model.width, LIMITS)),
            weights=aligned_zeros((workspace.model.width, BANDED_KINDS, LANES)),
            features=aligned_zeros((tiles, workspace.form_size, LANES)),
            bands=aligned_zeros((tiles, (workspace.form_kinds - 1) * workspace.form_size, LANES)),
            numbers=aligned_zeros((tiles, workspace.coordinates + 1, LANES)),
            patterns=aligned_zeros((tiles, LANES), np.uint64),
            chosen=aligned_zeros(((tiles + 1) * LANES,), np.int32),
        )
        sifting = Part(sift, anchors, index=0, chunk=0, is_first=False, tiles=self._storage.tiles)
        return sifting, Part(adopt, anchors, index=0)
