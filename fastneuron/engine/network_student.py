"""A two-layer ReLU network as the student."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastneuron.engine.contracts import Floats, Integers
from fastneuron.engine.draws import Purpose, given_starts, normals
from fastneuron.engine.neuron_student import start_weights
from fastneuron.engine.team import Team
from fastneuron.kernels.lane_memory import aligned_zeros
from fastneuron.kernels.lanes import LANES
from fastneuron.kernels.network import OUTPUT, UNIT_BIAS, UNIT_EXTRAS, network_squared_errors
from fastneuron.kernels.network_exact import PairScratch, network_losses
from fastneuron.kernels.neuron import POINT_EXTRAS
from fastneuron.spec import Spec

_PIECE_PRODUCTS = 2**26  # multiplications in one call
_BLOCK_ROWS = 256  # a block of tiles with this many rows stays in the first-level cache


class NetworkStudent:
    def __init__(self, spec: Spec) -> None:
        assert spec.student.width is not None
        self._spec, self._inputs, self.width = spec, 2 * spec.data.dim, spec.student.width
        self.shape = (self.width, self._inputs + UNIT_EXTRAS)
        self.point_size = self.width * self.shape[1]
        self.block_tiles = max(8, min(64, _BLOCK_ROWS // self.shape[1]))
        unit = {"unit": self.width}
        self.columns = {"weights": unit | {"input": self._inputs}, "output_weights": unit}
        if spec.student.bias is not False:
            self.columns["bias"] = unit

    def starts(self, repeats: Integers) -> Floats:
        """A unit's draws do not depend on the width, and unit 0 has the weights of a neuron's start."""
        spec, student, width = self._spec, self._spec.student, self.width
        if student.weights:
            weights = given_starts(student.weights, repeats)
        else:
            unit = np.tile(np.arange(width), len(repeats))[:, None]
            weights = start_weights(spec, np.repeat(repeats, width), unit)
        units = np.zeros((len(repeats), *self.shape))
        units[..., : self._inputs] = weights.reshape(len(repeats), width, -1)
        if isinstance(student.bias, tuple):
            units[..., self._inputs + UNIT_BIAS] = given_starts(student.bias, repeats)[:, :1]
        outputs = normals(spec.seed, Purpose.START_OUTPUTS, repeats, width)[:, :width]
        units[..., self._inputs + OUTPUT] = outputs / np.sqrt(width)
        return units.reshape(len(repeats), self.point_size)

    def units(self, points: Floats) -> Floats:
        return np.ascontiguousarray(points).reshape(len(points), *self.shape)

    def split(self, points: Floats) -> dict[str, Floats]:
        units = self.units(points)
        parts = {
            "weights": units[..., : self._inputs],
            "output_weights": units[..., self._inputs + OUTPUT],
            "bias": units[..., self._inputs + UNIT_BIAS],
        }
        return {name: parts[name] for name in self.columns}

    def pair_scratch(self) -> PairScratch:
        size = self._inputs + POINT_EXTRAS
        shapes = (LANES, size), (LANES, size + 1), (self._inputs, LANES), (self._inputs + 1, LANES)
        return PairScratch(*map(aligned_zeros, shapes))

    def gates_and_residuals(self) -> tuple[NDArray[np.uint16], Floats]:
        """Room for the forward pass over one block."""
        return np.zeros((self.block_tiles, self.width), np.uint16), aligned_zeros((self.block_tiles, LANES))

    def population_loss(self, points: Floats, teacher: Floats, team: Team) -> Floats:
        networks, losses = self.units(points), np.empty(len(points))

        def evaluate(part: slice) -> None:
            network_losses(networks[part], teacher, self.pair_scratch(), np.empty(self.shape), losses[part])

        team.finish(evaluate, len(points), max(1, _PIECE_PRODUCTS // (self.width * self.point_size)))
        return losses

    def sample_loss(self, points: Floats, tiles: NDArray[Any], samples: int, team: Team) -> Floats:
        networks, errors = self.units(points), np.zeros(len(points))

        def add_errors(part: slice) -> None:
            network_squared_errors(networks[part], tiles, *self.gates_and_residuals(), errors[part])

        piece = max(1, min(_PIECE_PRODUCTS // (tiles.size * self.width), len(points) // team.size))
        team.finish(add_errors, len(points), piece)
        return errors / (2 * samples)
