"""What a seed stands for: independent streams for the teacher, the starts and the samples."""

from enum import IntEnum

import numpy as np

from fastneuron.arrays import Floats, Integers
from fastneuron.kernels.maths.generator import Stream, normal_pair, random_words, uniform
from fastneuron.kernels.simd.primitives import Word


class Purpose(IntEnum):
    """What a stream is drawn for. These numbers are part of what a seed means, so never change one."""

    TRAINING = 0
    TESTING = 1
    TEACHER_WEIGHTS = 2
    TEACHER_BIAS = 3
    START_WEIGHTS = 4
    START_PHASE = 5
    START_OUTPUTS = 6
    BATCH_ORDER = 7
    # The rest serve data.reduced.
    SAMPLES_IN_SPAN = 8
    SAMPLES_OUTSIDE = 9
    TEACHER_LENGTHS = 10
    START_LENGTHS = 11


def stream_of(seed: int, purpose: Purpose, steps_before: int = 0) -> Stream:
    """The generator's stream for this seed and purpose.

    A run that goes on after `steps_before` gets another stream, since it counts its steps from 0 again.
    """
    sequence = np.random.SeedSequence(seed, spawn_key=[steps_before] if steps_before else [])
    low, high = sequence.generate_state(2).astype(np.uint64)
    return Stream(low, high, np.uint64(purpose))


def normals(seed: int, purpose: Purpose, indices: Integers, dim: int, batch: Word = 0) -> Floats:
    """(len(indices), 2·dim) standard normals. Row i depends on `indices[i]` and its batch alone."""
    index, coordinate = np.meshgrid(indices.astype(np.uint64), np.arange(dim), indexing="ij")
    return np.hstack(normal_pair(stream_of(seed, purpose), batch, index, coordinate))


def uniforms(seed: int, purpose: Purpose, indices: Integers, batch: Word = 0) -> Floats:
    """A uniform number between 0 and 1 for each index. It depends on that index and its batch alone."""
    return uniform(*random_words(stream_of(seed, purpose), batch, indices.astype(np.uint64), 0)[:2])
