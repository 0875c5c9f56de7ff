"""What a seed stands for: independent streams for the teacher, the starts and the samples."""

from enum import IntEnum

import numpy as np

from fastneuron.engine.contracts import Floats, Integers
from fastneuron.kernels.elementary import HALF_PI
from fastneuron.kernels.generator import Stream, normal_pair, random_words, uniform
from fastneuron.kernels.primitives import Word
from fastneuron.kernels.rule import squared_norm
from fastneuron.spec import Spec

TEACHER_BIAS_SCALE = 0.5


class Purpose(IntEnum):
    """These numbers are part of what a seed means; never change one."""

    TRAINING = 0
    TESTING = 1
    TEACHER_WEIGHTS = 2
    TEACHER_BIAS = 3
    START_WEIGHTS = 4
    START_PHASE = 5
    START_OUTPUTS = 6


def stream_of(seed: int, purpose: Purpose) -> Stream:
    low, high = np.random.SeedSequence(seed).generate_state(2).astype(np.uint64)
    return Stream(low, high, np.uint64(purpose))


def normals(seed: int, purpose: Purpose, indices: Integers, dim: int, batch: Word = 0) -> Floats:
    """(len(indices), 2·dim) standard normals. Row i depends on `indices[i]` and its batch alone."""
    index, coordinate = np.meshgrid(indices.astype(np.uint64), np.arange(dim), indexing="ij")
    return np.hstack(normal_pair(stream_of(seed, purpose), batch, index, coordinate))


def uniforms(seed: int, purpose: Purpose, indices: Integers) -> Floats:
    return uniform(*random_words(stream_of(seed, purpose), 0, indices.astype(np.uint64), 0)[:2])


def teacher_point(spec: Spec) -> Floats:
    """Zeros if the labels come from a file."""
    teacher, dim, only = spec.teacher, spec.data.dim, np.zeros(1, np.int64)
    if teacher is None:
        return np.zeros(2 * dim + 3)
    if teacher.weights is None:
        weights = normals(spec.seed, Purpose.TEACHER_WEIGHTS, only, dim)[0]
        weights /= np.sqrt(squared_norm(weights, 2 * dim))  # BLAS would round differently on another CPU
    else:
        weights = np.array(teacher.weights)
    if teacher.bias is True:
        bias = TEACHER_BIAS_SCALE * normals(spec.seed, Purpose.TEACHER_BIAS, only, 1)[0]
        bias[1] *= teacher.kind == "complex"
    else:
        bias = np.array(teacher.bias or (0.0, 0.0))
    return np.concatenate([weights, bias, [HALF_PI if teacher.phase is None else teacher.phase]])


def given_starts(values: tuple[object, ...], repeats: Integers) -> Floats:
    """A spec's list with one entry for each start, or one for all."""
    return np.array([values[repeat % len(values)] for repeat in repeats], np.float64)
