"""What a peer is to compute, with fastneuron's own samples and trajectory to check it against."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from bench.runner import timed_run
from fastneuron.spec import Spec, load_spec

Floats = NDArray[np.float64]

LONGEST_STRIDE = 200  # steps that a peer may make in one call
SHORT_STRIDE = 10  # the most for a case that is not small


@dataclass(frozen=True)
class Case:
    """A complex student without bias or noise, in float64."""

    spec: Spec
    teacher: Floats  # the weights, then the phase
    trajectory: Floats  # (step, start, the weights and the phase)
    checked: bool = True

    @classmethod
    def of(cls, spec: Spec) -> Self:
        steps = 2 * (LONGEST_STRIDE if is_small(spec) else SHORT_STRIDE)
        return cls(spec, *_first_steps(load_spec(spec, {"descent.steps": steps})))

    @classmethod
    def unchecked(cls, spec: Spec) -> Self:
        """For samples too many to pass through the host: the peer draws its own. Check a smaller case too."""
        return cls(spec, *_first_steps(load_spec(spec, {"descent.steps": 1, "data.samples": 1})), False)

    def samples(self, batch: int = 0) -> Floats:
        """fastneuron's samples by coordinate, (2d + 1, n), with the labels last."""
        from fastneuron.engine.draws import Purpose
        from fastneuron.engine.pool import Pool
        from fastneuron.engine.sampled.samples import Samples

        samples = Samples.of(self.spec, Purpose.TRAINING)
        with Pool(1) as pool:
            tiles = samples.as_tiles(pool, step=batch)
        return tiles.transpose(1, 0, 2).reshape(tiles.shape[1], -1)[:, : samples.count]


def is_small(spec: Spec) -> bool:
    """Whether a step on samples is so short that the cost of a call matters."""
    return spec.data.mode != "population" and spec.repeats * spec.data.samples < 20_000


def _first_steps(spec: Spec) -> tuple[Floats, Floats]:
    _, result = timed_run(load_spec(spec, {"record.per_decade": "none", "record.every": 1}))
    result = result.transpose("step", "repeat", "input", ...)
    teacher = np.append(result["teacher_weights"], result.get("teacher_phase", np.pi / 2))
    return teacher, np.concatenate([result["weights"].values, result["phase"].values[..., None]], axis=-1)
