"""The spectrum of the exact loss's Hessian, from central differences of the exact gradient.

On inputs of one scale the loss depends only on the units' inner products. So the Hessian splits into a block
for the span of all units, and one small block that is the same for every direction outside of it. The work is
done in the span and one more direction, and then does not grow with d.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastneuron.arrays import Floats, Integers
from fastneuron.engine.exact.methods import gradients_of
from fastneuron.engine.models import Model
from fastneuron.engine.pool import Pool
from fastneuron.kernels.maths.unit import BIAS_IM, BIAS_RE, OUTPUT, PARAMETER
from fastneuron.spec import Spec
from fastneuron.spec.facts import input_scales

# The step of a difference, as a share of the parameter's size. Where two ReLUs are parallel, as at a teacher,
# the error is of this order. A smaller step would only trade it for rounding.
STEP = 2.0**-21
_PIECE_VALUES = 2**16  # in the points of one thread's call
_SECONDS_PER_PRODUCT, _SECONDS_PER_VALUE, _SECONDS_PER_CUBE = 4e-11, 5e-9, 1e-10  # of one core, roughly


class Spectra(NamedTuple):
    """The Hessian's eigenvalues at some points, with what is needed to judge them."""

    eigenvalues: Floats  # (start, mode), rising
    error: Floats  # (start): an estimate of the largest error in them
    points: Floats  # in the coordinates of `Hessians.model`
    gradients: Floats  # likewise, with 0 for all that is not learned


class _Block(NamedTuple):
    """A block on the Hessian's diagonal."""

    places: Integers  # where its parameters lie in a flat point
    times: int  # how often it occurs


def _coordinates(vectors: NDArray[Any]) -> NDArray[Any]:
    """The coordinates of each stack's rows, in an orthonormal basis built from those rows in their order."""
    return np.asarray(np.linalg.qr(vectors.mT, mode="r")).mT


def _eigenvalues(matrices: Floats, pool: Pool) -> Floats:
    """The rising eigenvalues of a stack of symmetric matrices, found on the pool's threads."""
    eigenvalues = np.empty(matrices.shape[:2])

    def fill(part: slice) -> None:
        eigenvalues[part] = np.linalg.eigvalsh(matrices[part])

    pool.finish_long(fill, len(matrices), -(-len(matrices) // pool.size))
    return eigenvalues


class Hessians:
    """The Hessians of a spec's exact loss in its learned parameters. Calling it gives their `Spectra`.

    Making one only plans the work, so that its size can be judged first. `model`, `teacher` and `scales` are
    in the coordinates of the work, and `modes` is the number of eigenvalues.
    """

    def __init__(self, spec: Spec, teacher: Floats) -> None:
        whole = replace(Model.of(spec.student, spec.data), dim=spec.weights_dim)  # as a result holds it
        scales, space = input_scales(spec), spec.data.dim
        self._spec, self._whole, self._whole_teacher = spec, whole, teacher
        self._is_complex = whole.is_complex or bool(spec.teacher and spec.teacher.is_complex)
        self._rank = rank = len(teacher) + whole.width  # the span's dimension, complex or real
        dim = rank + 1 if self._is_complex else rank // 2 + 1  # This leaves a direction outside the span.
        self._is_in_span = dim < space and not np.ptp(scales)
        self.model = replace(whole, dim=dim) if self._is_in_span else whole
        self.scales = np.resize(scales, 2 * self.model.dim)
        if not self._is_in_span:
            self._blocks = [_Block(self._learned(np.arange(2 * whole.dim)), 1)]
        elif self._is_complex:
            inside, outside = np.r_[:rank, dim : dim + rank], [rank, dim + rank]
            self._blocks = [_Block(self._learned(inside), 1), _Block(self._places(outside), space - rank)]
        else:
            rest = _Block(self._places([rank]), 2 * space - rank)
            self._blocks = [_Block(self._learned(np.arange(rank)), 1), rest]
        self.modes = sum(len(places) * times for places, times in self._blocks)
        self.largest_block = len(self._blocks[0].places)
        self.teacher = self._placed(whole.blank(1))[0, : len(teacher)] if self._is_in_span else teacher
        exact = spec.changed({"data.mode": "population"})  # Any other mode asks only for the loss.
        self._gradients = gradients_of(exact, self.model, self.teacher, self.scales)

    @property
    def seconds(self) -> float:
        """Roughly how long one start takes on one core."""
        gradient = self._gradients.cost * _SECONDS_PER_PRODUCT + self.model.size * _SECONDS_PER_VALUE
        sizes = [len(block.places) for block in self._blocks]
        return sum(4 * size * gradient + size**3 * _SECONDS_PER_CUBE for size in sizes)

    def _places(self, columns: Integers | list[int]) -> Integers:
        """The places in a flat point of these columns of every unit."""
        return np.arange(self.model.size).reshape(self.model.shape)[:, columns].ravel()

    def _learned(self, weights: Integers) -> Integers:
        """The places in a flat point of these columns of weights, and of all else that is learned."""
        model = self.model
        is_learned = {
            BIAS_RE: model.has_bias,
            BIAS_IM: model.has_bias and model.is_complex,
            PARAMETER: self._spec.learns_parameter,
            OUTPUT: model.is_network and self._spec.student.learn_outputs,
        }
        others = [2 * model.dim + column for column, learned in is_learned.items() if learned]
        return self._places([*weights, *others])

    def _placed(self, points: Floats) -> Floats:
        """The teacher's units and then a start's, in a basis of their span that begins with the teacher's."""
        teachers = np.broadcast_to(self._whole_teacher, (len(points), *self._whole_teacher.shape))
        units = np.concatenate([teachers, points], axis=1)
        inputs, dim = 2 * self._whole.dim, self.model.dim
        placed = np.concatenate([np.zeros((*units.shape[:2], 2 * dim)), units[..., inputs:]], axis=2)
        if self._is_complex:
            real, imaginary = np.split(units[..., :inputs], 2, axis=2)
            coordinates = _coordinates(real + 1j * imaginary)
            placed[..., : self._rank] = coordinates.real
            placed[..., dim : dim + self._rank] = coordinates.imag
        else:
            placed[..., : self._rank] = _coordinates(units[..., :inputs])
        return placed

    def sizes(self, points: Floats) -> Floats:
        """For each number of these points, how large a change of it would have to be to matter."""
        inputs, sizes = 2 * self.model.dim, np.maximum(np.abs(points), 1)
        lengths = np.linalg.norm(points[..., :inputs] * self.scales, axis=-1, keepdims=True)
        # A gated unit has no scale but its own length. Any other bends where its input is near 1.
        least = 1e-100 if self.model.activation.is_gated else 1
        sizes[..., :inputs] = np.maximum(lengths, least) / self.scales
        return sizes

    def __call__(self, points: Floats, pool: Pool) -> Spectra:
        """The spectra at points as a result holds them. Where the loss is not finite, they are NaN."""
        points = self._placed(points)[:, len(self.teacher) :] if self._is_in_span else points
        self._gradients.prepare(pool)
        spectra, error = [], np.zeros(len(points))
        for places, times in self._blocks:
            near, far = (self._differences(points, places, step, pool) for step in (STEP, 2 * STEP))
            # The error of a difference grows at least as its step does. Rounding shows in the asymmetry too.
            error += 2 * np.linalg.norm(near - far, axis=(1, 2)) + np.linalg.norm(near - near.mT, axis=(1, 2))
            near[~np.isfinite(error)] = 0
            spectra.append(_eigenvalues((near + near.mT) / 2, pool).repeat(times, axis=1))
        eigenvalues = np.sort(np.hstack(spectra), axis=1)
        losses, slopes = self._gradients(points)
        error[~np.isfinite(losses + error)] = np.nan
        eigenvalues[np.isnan(error)] = np.nan
        is_learned = np.isin(np.arange(self.model.size), self._blocks[0].places).reshape(self.model.shape)
        return Spectra(eigenvalues, error, points, np.where(is_learned, slopes, 0))

    def _differences(self, points: Floats, places: Integers, step: float, pool: Pool) -> Floats:
        """One block (start, place, place) of the Hessians, from differences of the gradient over ±step·size.

        At an end of its range, a parameter moves only one way.
        """
        flat, steps = points.reshape(len(points), -1), step * self.sizes(points).reshape(len(points), -1)
        ends = flat[:, places, None] + steps[:, places, None] * (-1, 1)
        is_parameter = places % self.model.shape[1] == 2 * self.model.dim + PARAMETER
        ends[:, is_parameter] = ends[:, is_parameter].clip(*self.model.activation.parameter_range)
        ends, rows = ends.reshape(-1, 2), np.empty((len(points) * len(places), len(places)))

        def fill(part: slice) -> None:
            jobs = np.arange(part.start, part.stop)
            start, column = np.divmod(jobs, len(places))
            moved = flat[start, None].repeat(2, axis=1)
            moved[np.arange(len(jobs)), :, places[column]] = ends[part]
            _, gradients = self._gradients(moved.reshape(-1, *self.model.shape))
            slopes = gradients.reshape(moved.shape)[..., places]
            rows[part] = (slopes[:, 1] - slopes[:, 0]) / np.diff(ends[part])

        pool.finish(fill, len(rows), max(8, _PIECE_VALUES // self.model.size))
        return rows.reshape(len(points), len(places), len(places))
