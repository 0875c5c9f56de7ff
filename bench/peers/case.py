"""What a peer is to compute, with fastneuron's own samples and steps to check it against."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import xarray
from numpy.typing import NDArray

from bench.runner import BenchFailure, timed_run
from fastneuron.spec import Spec, load_spec
from fastneuron.spec.facts import input_scales

Floats = NDArray[np.float64]

TOLERANCE = 1e-10

_LONGEST_STRIDE = 1024
_CALL_PRODUCTS, _BLOCK_NUMBERS = 2**24, 2**18  # One call has about so many, and draws at most so many.
_NUDGE = 1 + 2.0**-46
_CALMER, _MOST_CALMINGS = 4, 5


class Units(NamedTuple):
    """Each array is (start, unit, its numbers)."""

    weights: Any
    bias: Any
    parameter: Any  # a phase, or a formula's p
    outputs: Any


@dataclass(frozen=True)
class Case:
    spec: Spec
    teacher: Units
    start: Units
    end: Units | None  # fastneuron's, after `steps`
    steps: int
    drawn: tuple[Floats, ...] = ()  # fresh inputs and any noise, with the variance 1, as (step, ·, n)
    indices: NDArray[np.int64] | None = None  # of the mini-batches, as (step, start, batch)
    own_samples: bool = False  # whether each start is to draw its own fresh samples
    longest: float = 0.0  # the largest length of a unit's scaled weights on the way

    @classmethod
    def of(cls, spec: Spec, own_samples: bool = False) -> Self:
        """With `own_samples` the check hands every start a copy of the samples that fastneuron's share."""
        steps = 2 * longest_stride(spec, own_samples)
        spec, result = _calm_run(load_spec(spec, {"descent.steps": steps}))
        drawn = _drawn(spec, steps) if spec.data.mode == "fresh" else ()
        indices = _mini_batches(spec, steps) if spec.mini_batch else None
        if spec.data.mode == "fixed" and not spec.data.file:
            _made(spec.changed({"data.samples": 1}), [0])  # This compiles once what each peer will call.
        return cls(
            spec,
            _teacher(result),
            _student(result, 0),
            _student(result, -1),
            steps,
            drawn,
            indices,
            own_samples,
            float(np.linalg.norm(result["weights"].values * input_scales(spec), axis=-1).max()),
        )

    @classmethod
    def unchecked(cls, spec: Spec) -> Self:
        """For samples too many to pass through the host: the peer draws its own. Check a smaller case too."""
        result = _run(load_spec(spec, {"descent.steps": 1, "data.samples": 1}))
        return cls(spec, _teacher(result), _student(result, 0), None, 0)

    def stored(self) -> Floats:
        """fastneuron's fixed samples by coordinate, (·, n), with the label's one or two parts last."""
        data = self.spec.data
        if not data.file:
            return _made(self.spec, [0])[0]
        with np.load(data.file) as file:
            labels = [file["y"].real, file["y"].imag][: 1 + data.has_complex_labels]
            return np.vstack([file["x"].T, *labels]).astype(data.precision)


def longest_stride(spec: Spec, own_samples: bool) -> int:
    """The steps that a peer may make in one call: enough to hide the call's cost, and a power of two."""
    data, units = spec.data, spec.repeats * (spec.student.width or 1)
    if data.mode == "population":
        return 64 if units * (spec.student.width or 1) <= 256 else 8
    batch, inputs = spec.mini_batch or data.samples, 2 * data.dim
    steps = max(_CALL_PRODUCTS / (units * batch * (inputs + 32)), 16 if batch <= 16 else 2)
    if data.mode == "fresh":
        steps = min(steps, _BLOCK_NUMBERS / (batch * inputs * (spec.repeats if own_samples else 1)))
    return 2 ** int(math.log2(np.clip(steps, 1 if data.mode == "fresh" else 2, _LONGEST_STRIDE)))


def distance(found: Iterable[Floats], expected: Iterable[Floats]) -> float:
    """It is NaN if any number is."""
    return float(np.max([np.abs(a - b).max() for a, b in zip(found, expected, strict=True)]))


def _run(spec: Spec) -> xarray.Dataset:
    return timed_run(
        load_spec(spec, {"record.per_decade": "none", "record.every": max(1, spec.descent.steps // 8)})
    )[1]


def _calm_run(spec: Spec) -> tuple[Spec, xarray.Dataset]:
    """A run that other arithmetic can follow. The step shrinks while it diverges or amplifies rounding.

    That is judged by fastneuron alone, from a second run whose step differs in its last digits.
    """
    for _ in range(_MOST_CALMINGS):
        result, size = _run(spec), spec.descent.step_size
        nudged = _run(load_spec(spec, {"descent.step_size": size * _NUDGE}))
        if distance(_student(result, -1), _student(nudged, -1)) < TOLERANCE / 50:
            return spec, result
        spec = load_spec(spec, {"descent.step_size": size / _CALMER})
    raise BenchFailure("fastneuron's own steps diverge or amplify rounding, so no peer can be checked")


def _units(result: xarray.Dataset, prefix: str) -> Units:
    shape = result.sizes.get("repeat", 1), result.sizes.get(f"{prefix}unit", 1)

    def array(default: float, *names: str) -> Floats:
        found = [result[prefix + name] for name in names if prefix + name in result]
        if not found:
            return np.full((*shape, 1), default)
        first = [name for name in ("repeat", f"{prefix}unit") if name in found[0].dims]
        return found[0].transpose(*first, ...).values.reshape(*shape, -1)

    parameter = array(math.pi / 2, "phase", "parameter")
    return Units(array(0.0, "weights"), array(0.0, "bias"), parameter, array(1.0, "output_weights"))


def _student(result: xarray.Dataset, row: int) -> Units:
    return _units(result.isel(step=row), "")


def _teacher(result: xarray.Dataset) -> Units:
    return _units(result.isel(repeat=0), "teacher_")


def _made(spec: Spec, steps: Iterable[int]) -> list[Floats]:
    """The samples of each of these steps, as `Case.stored` has them."""
    from fastneuron.engine.draws import Purpose
    from fastneuron.engine.pool import Pool
    from fastneuron.engine.sampled.samples import Samples

    samples = Samples.of(spec, Purpose.TRAINING)
    with Pool(1) as pool:
        tiles = (samples.as_tiles(pool, step=step) for step in steps)
        return [
            each.transpose(1, 0, 2).reshape(each.shape[1], -1)[:, : samples.count].copy() for each in tiles
        ]


def _drawn(spec: Spec, steps: int) -> tuple[Floats, ...]:
    """The numbers behind fastneuron's fresh samples. The peers scale, round and label them."""
    plain, inputs = spec.changed({"data.scales": None, "data.precision": "float64"}), 2 * spec.data.dim
    clean = np.stack(_made(plain.changed({"data.noise": 0.0}), range(steps)))
    if not spec.data.noise:
        return (clean[:, :inputs],)
    return clean[:, :inputs], (np.stack(_made(plain, range(steps))) - clean)[:, inputs:] / spec.data.noise


def _mini_batches(spec: Spec, steps: int) -> NDArray[np.int64]:
    from fastneuron.engine.draws import Purpose, stream_of
    from fastneuron.kernels.maths.generator import random_words
    from fastneuron.kernels.maths.shuffle import permuted, range_for

    count = spec.data.samples
    if count % spec.mini_batch:
        raise BenchFailure("the peers have no short batches, so data.batch must divide data.samples")
    step, start, place = np.indices((steps, spec.repeats, spec.mini_batch), np.uint64)
    epoch, first = np.divmod(step * spec.mini_batch, count)
    keys = random_words(stream_of(spec.seed, Purpose.BATCH_ORDER), epoch, start, 0)
    index = permuted(first + place, keys, range_for(count))
    while (index >= count).any():
        index = np.where(index >= count, permuted(index, keys, range_for(count)), index)
    return index.astype(np.int64)
