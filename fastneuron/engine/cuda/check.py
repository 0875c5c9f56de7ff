"""One small step with the GPU beside one without, before a run trusts the GPU.

It takes the run's own kernels and kind of samples, and starts that hide no term. One sums over level 0. With
screening, a second anchors a long list and sums over it, and a third sifts that into a short, banded one.
"""

from dataclasses import replace

import numpy as np

from fastneuron.engine.cuda.passes import GpuPasses
from fastneuron.engine.cuda.workspace import GpuWorkspace
from fastneuron.engine.draws import Purpose, normals
from fastneuron.engine.models import start_points
from fastneuron.engine.pool import Pool
from fastneuron.engine.sampled.long_passes import LongPasses, ThreadPasses
from fastneuron.engine.sampled.remote import RemoteSource
from fastneuron.engine.sampled.samples import Samples
from fastneuron.engine.source import Floats, Order
from fastneuron.kernels.descent.starts import MOVING, ROW_POINT, trajectory_fields
from fastneuron.kernels.maths.unit import BIAS_IM, BIAS_RE, PARAMETER
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.passes.work import LEVELS
from fastneuron.kernels.screening.records import LEAD, REACH, SKIN, WINDOW
from fastneuron.spec import Spec

_TOLERANCE = 1e-9
_WINDOW = 0.15
_SPARE_SAMPLES = 37  # They fill some tiles of any CPU, and the last one in part.
_STEPS = np.array([1, 2, 2])  # so that the starts' batches differ


class _Miniature(GpuWorkspace):
    chunks = 2

    @property
    def piece_tiles(self) -> int:
        return self.seating.depth + 1

    @property
    def longest_packed(self) -> int:
        return self.count // 4


class _TrialSource(RemoteSource):
    def outcome(self, pool: Pool) -> list[Floats]:
        """The losses, the gradients, and the lengths of the lists."""
        self.prepare(pool)
        model = self.workspace.model
        fields = trajectory_fields(1, model.dim, self._stepper.optimizer.moments) | self.fields
        state = np.zeros(len(_STEPS), [(name, "f8", shape) for name, shape in fields.items()])
        inputs, points = 2 * model.dim, model.blank(len(state))
        weights = normals(self._spec.seed, Purpose.START_WEIGHTS, np.arange(len(state)), model.dim)
        points[:, 0, :inputs] = weights / np.sqrt(inputs)
        points[..., inputs + BIAS_RE] = 0.3 * model.has_bias
        points[..., inputs + BIAS_IM] = -0.2 * model.has_bias * model.is_complex
        first = start_points(self._spec, np.zeros(1, np.int64))[0, 0, inputs + PARAMETER]
        points[..., inputs + PARAMETER] = 0.9 if model.activation.has_edges else first
        state["step"], state["status"], state["point"] = _STEPS, MOVING, points
        if self._screen:
            self._plan_lists(points)
            state[next(iter(self.fields))] = self._screen.saved(len(state))
        self.begin(np.arange(len(state)), state)
        rows = np.empty((len(state), 1, ROW_POINT + model.size))
        while (
            wanted := (state["step"] == _STEPS) & (state["status"] == MOVING)
        ).any():  # compiling pauses it
            self.advance(state, Order(_STEPS[:, None], wanted.astype(np.int64), rows), pool)
        gradients = model.parts(self._starts.array["gradient"])
        return [state["loss"], *gradients.values(), self._work.array["segments"]]

    def _plan_lists(self, points: Floats) -> None:
        assert self._screen
        model, plans = self.workspace.model, self._screen.plans.array
        plans["depth"], plans["banded"][:, 2] = range(len(plans)), self.workspace.form_kinds > 1
        plans["rooms"], has_leads = self.workspace.count, self.workspace.coordinates > 2
        has_edges = model.activation.has_edges
        at_edges, at_kink = [(0.6, 0.01), (0.01, 0.01)], [(0.0, 0.6), (0.0, 0.08)]
        for level, (reach, skin) in enumerate(at_edges if has_edges else at_kink, 1):
            plans["anchors"][:, level], plans["leads"][:, level] = points, 0.01 * np.roll(points, 1, axis=0)
            plans["anchors"][:, level, :, : 2 * model.dim + PARAMETER] *= (
                0.6 * level
            )  # or forms would go unread
            margins = _WINDOW * has_edges, reach, skin / np.sqrt(model.dim), 0.01 * has_leads
            plans["margins"][:, level][..., [WINDOW, REACH, SKIN, LEAD]] = margins


def agrees_with_cpu(spec: Spec, workspace: GpuWorkspace) -> bool:
    count = 2 * (workspace.seating.depth + 2) * workspace.seating.lanes + _SPARE_SAMPLES
    total = 3 * count // 2 if workspace.is_batched else count
    data = spec.data.model_copy(update={"samples": total, "batch": count if workspace.is_batched else None})
    descent = spec.descent.model_copy(update={"edge_window": _WINDOW})
    spec = spec.model_copy(update={"data": data, "descent": descent})
    samples = replace(workspace.samples, recipe=replace(workspace.samples.recipe, samples=total))
    with Pool(1) as pool:
        if samples.from_file is not None:  # drawn ones stand for them, on any rank
            made = Samples(replace(samples.recipe, noise=1.0), samples.dtype)
            samples = replace(made, from_file=made.as_tiles(pool))
        lists = (2 * tiles_for(count) * workspace.has_lists,) * LEVELS
        small = _Miniature(
            workspace.model,
            samples,
            count,
            workspace.screened,
            lists,
            stored=workspace.stored,
            starts=len(_STEPS),
        )
        makers: list[LongPasses] = [GpuPasses(spec, small), ThreadPasses()]
        found, expected = (_TrialSource(spec, samples, small, passes).outcome(pool) for passes in makers)
    return all(
        np.allclose(mine, right, 0, _TOLERANCE * np.abs(np.nan_to_num(right)).max(), equal_nan=True)
        for mine, right in zip(found, expected, strict=True)
    )
