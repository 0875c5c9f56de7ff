"""What a peer is to compute, with fastneuron's own samples and trajectory to check it against."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray
from numpy.typing import NDArray

from bench.runner import timed_run
from fastneuron.spec import Spec, load_spec

Floats = NDArray[np.float64]
Units = tuple[
    Floats, Floats, Floats
]  # weights, phase or parameter, and output weight, each (..., unit, its numbers)

LONGEST_STRIDE = 100  # steps that a peer may make in one call
SHORT_STRIDE = 2  # the most for a case that is not small


@dataclass(frozen=True)
class Case:
    """No bias or noise, Gaussian inputs, float64, and plain descent or Adam."""

    spec: Spec
    teacher: Units
    trajectory: Units  # (step, start, ...)
    checked: bool = True

    @classmethod
    def of(cls, spec: Spec) -> Self:
        return cls(spec, *_first_steps(load_spec(spec, {"descent.steps": 2 * longest_stride(spec)})))

    @classmethod
    def unchecked(cls, spec: Spec) -> Self:
        """For samples too many to pass through the host: the peer draws its own. Check a smaller case too."""
        return cls(spec, *_first_steps(load_spec(spec, {"descent.steps": 1, "data.samples": 1})), False)

    def samples(self, batch: int = 0) -> Floats:
        """fastneuron's samples by coordinate, (·, n), with the label's one or two parts last."""
        from fastneuron.engine.draws import Purpose
        from fastneuron.engine.pool import Pool
        from fastneuron.engine.sampled.samples import Samples

        samples = Samples.of(self.spec, Purpose.TRAINING)
        with Pool(1) as pool:
            tiles = samples.as_tiles(pool, step=batch)
        return tiles.transpose(1, 0, 2).reshape(tiles.shape[1], -1)[:, : samples.count]

    def mini_batch(self, step: int) -> NDArray[np.int64]:
        """(start, batch): the samples that fastneuron takes at this step. The batch must divide n."""
        from fastneuron.engine.draws import Purpose, stream_of
        from fastneuron.kernels.maths.generator import random_words
        from fastneuron.kernels.maths.shuffle import permuted, range_for

        spec, count = self.spec, self.spec.data.samples
        epoch, first = divmod(step * spec.mini_batch, count)
        starts, index = np.indices((spec.repeats, spec.mini_batch), np.uint64)
        keys = random_words(stream_of(spec.seed, Purpose.BATCH_ORDER), epoch, starts, 0)
        index = permuted(index + np.uint64(first), keys, range_for(count))
        while (index >= count).any():
            index = np.where(index >= count, permuted(index, keys, range_for(count)), index)
        return index.astype(np.int64)


def is_small(spec: Spec) -> bool:
    """Whether a step on samples is so short that the cost of a call matters."""
    terms = spec.repeats * (spec.student.width or 1) * (spec.mini_batch or spec.data.samples)
    return spec.data.mode != "population" and terms < 20_000


def longest_stride(spec: Spec) -> int:
    if spec.data.mode == "population":
        return 10
    return LONGEST_STRIDE if is_small(spec) else SHORT_STRIDE


def _units(result: xarray.Dataset, prefix: str) -> Units:
    unit, weights = f"{prefix}unit", result[f"{prefix}weights"]
    weights = weights if unit in weights.dims else weights.expand_dims(unit)
    weights = weights.transpose("step", "repeat", unit, "input", missing_dims="ignore")
    ones = xarray.ones_like(weights.isel(input=[0]))
    parameter = result.get(f"{prefix}phase", result.get(f"{prefix}parameter", np.pi / 2))
    outputs = (ones * result.get(f"{prefix}output_weights", 1.0)).values.reshape(*ones.shape[:-1], -1)
    return weights.values, (ones * parameter).values, outputs


def _first_steps(spec: Spec) -> tuple[Units, Units]:
    _, result = timed_run(load_spec(spec, {"record.per_decade": "none", "record.every": 1}))
    return _units(result, "teacher_"), _units(result, "")
