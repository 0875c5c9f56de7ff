"""The GPU's kernels. Only this package imports `numba.cuda`, and only a run on the GPU imports this package.

They call the maths that the CPU's kernels call. `simd/lanes.py` lowers the primitives on scalars to plain
LLVM instructions, which serve a GPU thread as they are.
"""
