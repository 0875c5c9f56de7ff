"""How fast all cores together can multiply and add: BLAS's product of two large float64 matrices."""

import numpy as np

from bench.timing import seconds_of


def seconds_an_operation(size: int) -> float:
    """Call it in a `Process`, where BLAS chooses its kernels for this CPU."""
    left, right = np.random.default_rng(0).normal(size=(2, size, size))
    product = left @ right
    return min(seconds_of(lambda: np.matmul(left, right, out=product)) for _ in range(3)) / (2 * size**3)
