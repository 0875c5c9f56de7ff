"""The start-up check: one small step with the GPU beside one without, before a run trusts the GPU.

It takes the run's own kernels and kind of samples, and three starts at which no term of the gradient is 0.
One sums over tier 0. With screening, a second anchors a long list and sums over it, and a third sifts that
into a short, banded one.
"""

from dataclasses import replace

import numpy as np

from fastneuron.arrays import Floats
from fastneuron.engine.cuda.passes import GpuPasses
from fastneuron.engine.cuda.workspace import GpuWorkspace
from fastneuron.engine.draws import Purpose, normals
from fastneuron.engine.models import start_points
from fastneuron.engine.pool import Pool
from fastneuron.engine.sampled.long_passes import LongPasses, ThreadPasses
from fastneuron.engine.sampled.remote import RemoteSource
from fastneuron.engine.sampled.samples import Samples
from fastneuron.engine.source import Order
from fastneuron.kernels.descent.starts import MOVING, ROW_POINT, trajectory_fields
from fastneuron.kernels.maths.unit import BIAS_IM, BIAS_RE, PARAMETER
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.passes.work import TIERS
from fastneuron.kernels.screening.records import LEAD, REACH, SKIN, WINDOW
from fastneuron.spec import Spec

_TOLERANCE = 1e-9
_WINDOW = 0.15
_SPARE_SAMPLES = 37  # They fill some tiles of any CPU, and the last one in part.
_STEPS = np.array([1, 2, 2])  # so that the starts' batches differ


class _Miniature(GpuWorkspace):
    """A workspace that cuts even a few samples into several chunks and pieces, and keeps a list spread."""

    chunks = 2

    @property
    def piece_tiles(self) -> int:
        return self.seating.depth + 1

    @property
    def longest_packed(self) -> int:
        return self.count // 4


class _TrialSource(RemoteSource):
    """A source that makes up its own starts and plans, and takes one step."""

    def outcome(self, pool: Pool) -> list[Floats]:
        """Take the step, and return the losses, the gradients' parts, and the lengths of the lists."""
        self.prepare(pool)
        model = self.workspace.model
        fields = trajectory_fields(1, model.dim, self._stepper.optimizer.moments) | self.fields
        state = np.zeros(len(_STEPS), [(name, "f8", shape) for name, shape in fields.items()])
        points = self._trial_points()
        state["step"], state["status"], state["point"] = _STEPS, MOVING, points
        if self._screen:
            self._plan_lists(points)
            state[next(iter(self.fields))] = self._screen.saved(len(state))
        self.begin(np.arange(len(state)), state)
        rows = np.empty((len(state), 1, ROW_POINT + model.size))
        # Compiling can use up a slice, and `advance` then returns before the step is taken.
        while (wanted := (state["step"] == _STEPS) & (state["status"] == MOVING)).any():
            self.advance(state, Order(_STEPS[:, None], wanted.astype(np.int64), rows), pool)
        gradients = model.parts(self._starts.array["gradient"])
        return [state["loss"], *gradients.values(), self._work.array["segments"]]

    def _trial_points(self) -> Floats:
        """Random weights, with a bias if the model has one, and a phase well inside its range."""
        model = self.workspace.model
        inputs, points = 2 * model.dim, model.blank(len(_STEPS))
        weights = normals(self._spec.seed, Purpose.START_WEIGHTS, np.arange(len(_STEPS)), model.dim)
        points[:, 0, :inputs] = weights / np.sqrt(inputs)
        points[..., inputs + BIAS_RE] = 0.3 * model.has_bias
        points[..., inputs + BIAS_IM] = -0.2 * model.has_bias * model.is_complex
        first = start_points(self._spec, np.zeros(1, np.int64))[0, 0, inputs + PARAMETER]
        points[..., inputs + PARAMETER] = 0.9 if model.activation.has_edges else first
        return points

    def _plan_lists(self, points: Floats) -> None:
        """Give start k a plan with k tiers of lists: a wide one, and within it a narrow one."""
        assert self._screen
        model, plans = self.workspace.model, self._screen.plans.array
        plans["depth"] = range(len(plans))
        plans["banded"][:, 2] = self.workspace.form_kinds > 1
        plans["rooms"] = self.workspace.count
        has_edges, has_leads = model.activation.has_edges, self.workspace.coordinates > 2
        at_edges, at_kink = [(0.6, 0.01), (0.01, 0.01)], [(0.0, 0.6), (0.0, 0.08)]
        for tier, (reach, skin) in enumerate(at_edges if has_edges else at_kink, 1):
            plans["anchors"][:, tier], plans["leads"][:, tier] = points, 0.01 * np.roll(points, 1, axis=0)
            # At the anchor itself the offsets are 0, and most of a form would go unread.
            plans["anchors"][:, tier, :, : 2 * model.dim + PARAMETER] *= 0.6 * tier
            margins = _WINDOW * has_edges, reach, skin / np.sqrt(model.dim), 0.01 * has_leads
            plans["margins"][:, tier][..., [WINDOW, REACH, SKIN, LEAD]] = margins


def agrees_with_cpu(spec: Spec, workspace: GpuWorkspace) -> bool:
    """Whether the trial step on a small version of this run comes out the same with the GPU as without."""
    count = 2 * (workspace.seating.depth + 2) * workspace.seating.lanes + _SPARE_SAMPLES
    total = 3 * count // 2 if workspace.is_batched else count
    data = spec.data.model_copy(update={"samples": total, "batch": count if workspace.is_batched else None})
    descent = spec.descent.model_copy(update={"edge_window": _WINDOW})
    spec = spec.model_copy(update={"data": data, "descent": descent})
    samples = replace(workspace.samples, recipe=replace(workspace.samples.recipe, samples=total))
    with Pool(1) as pool:
        if samples.from_file is not None:  # Drawn samples stand in for a file's, which a rank may lack.
            made = Samples(replace(samples.recipe, noise=1.0), samples.dtype)
            samples = replace(made, from_file=made.as_tiles(pool))
        lists = (2 * tiles_for(count) * workspace.has_lists,) * TIERS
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
