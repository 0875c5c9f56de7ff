"""A neuron's descent on the exact loss."""

import numpy as np

from fastneuron.engine.contracts import POINT, Floats, Integers
from fastneuron.engine.draws import teacher_point
from fastneuron.engine.rules import rule_of
from fastneuron.engine.team import Team
from fastneuron.kernels.exact_descent import FIELDS, SAVED, Batch, descend_exactly
from fastneuron.kernels.lane_memory import aligned_zeros
from fastneuron.kernels.lanes import LANES
from fastneuron.kernels.rule import MOVING, STATUS
from fastneuron.spec import Spec


def population_memo_size(spec: Spec) -> int:
    """The start in the teacher's frame, the sum for its mean loss, and its direction u."""
    return SAVED - POINT + 2 * spec.data.dim


def off_grid_step(spec: Spec) -> int:
    """The last step if a longer run would not record it, else −1. Its row must not restart the mean."""
    return -1 if spec.recording.ends_on_grid else spec.descent.steps


class PopulationDynamics:
    loss_name = "mean_population_loss"
    batch_size = 2**16

    def __init__(self, spec: Spec) -> None:
        self._rule, self._teacher = rule_of(spec), teacher_point(spec)
        self._off_grid = off_grid_step(spec)
        self._state_width = POINT + len(self._teacher) + population_memo_size(spec)

    def prepare(self, team: Team) -> None:
        # With no starts this only compiles, here where a signal can interrupt it.
        none = np.zeros((0, 1), np.int64)
        self.advance(np.zeros((0, self._state_width)), none, none[:, 0], np.zeros((0, 1, 1)), team)

    def begin(self, state: Floats) -> None:
        """The state holds everything."""

    def advance(self, state: Floats, due: Integers, wanted: Integers, rows: Floats, team: Team) -> None:
        parts = np.split(state, np.cumsum([POINT, len(self._teacher), SAVED - POINT]), axis=1)
        head, points, memo, directions = parts
        saved = np.column_stack([head, memo, np.zeros(len(state)), wanted])
        batch = Batch(self._rule, self._teacher, points.copy(), directions.copy(), due, rows, self._off_grid)
        roster = np.flatnonzero((state[:, STATUS] == MOVING) & (wanted > 0))

        def descend(starts: Integers) -> None:
            descend_exactly(batch, saved, starts, aligned_zeros((FIELDS, LANES)), team.pace)

        if len(roster):
            piece = LANES * -(-len(roster) // (LANES * team.size))
            team.run(descend, np.split(roster, range(piece, len(roster), piece)))
        else:
            descend(roster)
        head[:], memo[:], points[:], directions[:] = (
            saved[:, :POINT],
            saved[:, POINT:SAVED],
            batch.points,
            batch.directions,
        )
