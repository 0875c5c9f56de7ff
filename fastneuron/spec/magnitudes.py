"""How large a problem's inputs and labels are, from its keys or from its file of samples."""

import math
from collections.abc import Callable
from functools import cache, cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fastneuron.arrays import Floats
from fastneuron.sample_file import Sizes, open_samples, read_sizes
from fastneuron.spec.response import Unit
from fastneuron.spec.tables import TEACHER_BIAS_SCALE, Tables

_PROBES = 16  # directions that look for a file's strongest one; up to so many columns, the answer is exact


class Magnitudes(NamedTuple):
    """Mean squares over the samples."""

    strongest: float  # of x along the direction where that is largest
    typical: float  # of a coordinate of x
    weakest: float  # of the coordinate that varies least, about its mean
    length: float  # of x as a whole. A file's samples are weighted by |x|², so that rare long ones count.
    varying: float  # of y about `offset`; doubled, so that a ReLU with unit weights on unit inputs has 1
    offset: float = 0.0  # not a mean square: |y| of a teacher whose every z is 0
    longest: float = 0.0  # not a mean either: the largest |x|² in a file

    @property
    def labels(self) -> float:
        """The whole mean square of y, doubled as `varying` is."""
        return self.varying + 2 * self.offset**2

    @property
    def are_usable(self) -> bool:
        """Whether defaults can rest on these. They cannot if all inputs are zero, or the loss overflows."""
        return 0 < self.typical < math.inf and self.labels < math.inf


def of_teacher(spec: Tables) -> Magnitudes:
    """The magnitudes of drawn samples. Those of the labels take the teacher's units to be at right angles."""
    teacher, dim = spec.teacher, spec.data.dim
    assert teacher
    squares = [scale**2 for scale in spec.data.scales or (1.0,)]
    mean, width = math.fsum(squares) / len(squares), teacher.width or 1
    if teacher.weights:
        units = np.square(teacher.weights).reshape(width, 2, dim) * squares
        powers = units.sum(axis=(1, 2))
    else:
        powers = np.full(width, teacher.norm**2 * mean)
    bias = teacher.bias if isinstance(teacher.bias, tuple) else (TEACHER_BIAS_SCALE * teacher.bias,)
    sizes = np.sqrt(powers + np.abs(teacher.biases or math.hypot(*bias)) ** 2)
    unit, outputs, each_size = Unit.of(teacher, spec.data), teacher.output_weights or (1.0,), sizes.tolist()
    responses = {size: unit.response(size) for size in set(each_size)}
    as_relus = np.abs(outputs) * sizes * [math.sqrt(responses[size].power) for size in each_size]
    varying = mean_square_of_sum(as_relus, min(responses[max(each_size)].likeness, math.pi))
    offset = unit.offset * abs(sum(outputs)) * width / len(outputs)
    return Magnitudes(max(squares), mean, min(squares), 2 * dim * mean, varying, offset)


def mean_square_of_sum(sizes: Floats, likeness: float = 1.0) -> float:
    """The mean square of a sum of units with these root mean squares.

    Any two have the correlation `likeness`/π, which is 1/π for ReLUs at right angles.
    """
    return float((1 - likeness / math.pi) * np.square(sizes).sum() + likeness * sizes.sum() ** 2 / math.pi)


class FileFacts:
    """What a spec needs to know of its data.file. Each fact is read when first asked for, and only once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._sizes = cache(partial(read_sizes, path))

    def sizes(self, in_pairs: bool) -> Sizes:
        """The file's sizes. With `in_pairs`, as for a complex student, an odd count of columns is refused."""
        return self._sizes(in_pairs)

    @cached_property
    @np.errstate(all="ignore")  # Samples whose squares overflow get infinite magnitudes.
    def magnitudes(self) -> Magnitudes:
        """The magnitudes of the training samples, from one pass that takes little memory at any dimension."""
        with open_samples(self.path) as file:
            columns, samples = 2 * file.sizes.dim, file.sizes.samples
            probes = np.linalg.qr(np.random.default_rng(0).normal(size=(columns, min(columns, _PROBES))))[0]
            images, sums, squares = np.zeros_like(probes), np.zeros(columns), np.zeros(columns)
            fourth_powers = longest = labels = 0.0
            for piece in file.pieces():
                if piece.is_test:
                    break
                images += piece.x.T @ (piece.x @ probes)
                sums += piece.x.sum(axis=0)
                squares += np.einsum("ij,ij->j", piece.x, piece.x)
                lengths = np.einsum("ij,ij->i", piece.x, piece.x)
                fourth_powers += np.square(lengths).sum()
                longest = float(lengths.max(initial=longest))
                labels += float(np.vdot(piece.y, piece.y).real)
        means, squares, labels = sums / samples, squares / samples, 2 * labels / samples
        if not 0 < (total := float(squares.sum())) < math.inf:
            return Magnitudes(total, total, total, total, labels)
        # Nyström's estimate of the largest eigenvalue is a lower bound, as are the two beside it.
        images /= total * samples
        probed = np.linalg.eigvals(np.linalg.pinv(probes.T @ images, 1e-10, True) @ images.T @ images)
        strongest = float(max(total * probed.real.max(), means @ means, squares.max()))
        variances = squares - means**2
        weakest = float(variances.min(initial=strongest, where=variances > 1e-9 * squares))
        length = float(fourth_powers / samples / total) if 0 < fourth_powers < math.inf else total
        return Magnitudes(strongest, total / columns or total, weakest, length, labels, longest=longest)


FactsOf = Callable[[Path], FileFacts]  # A sweep passes `cache(FileFacts)`, so that its cells share a reading.
