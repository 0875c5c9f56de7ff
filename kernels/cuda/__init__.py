"""The GPU's kernels. Only this package imports `numba.cuda`, and only a run on the GPU imports this package.

They make a neuron's samples (`making.py`), its gradient passes (`sums.py`) and its anchor passes
(`anchor.py`), and never take a step. Begin with `jobs.py`, `seating.py` and `block.py`, which name the terms.

They call the maths that the CPU's kernels call. `simd/lanes.py` lowers the primitives on scalars to plain
LLVM instructions, which serve a GPU thread as they are.
"""
