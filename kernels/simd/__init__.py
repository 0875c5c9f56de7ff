"""The tools in which the CPU's kernels are written: compiling, SIMD lanes, structs and threads.

Begin with `compiling.py` for the three kinds of function, `lanes.py` and `memory.py` for vectors, and
`structs.py` for how kernels get their data. Only this package uses Numba's internals; see `internals.py`.

Many functions here are Numba *intrinsics*. Such a function runs at compile time, on the types of its
arguments, and returns a signature and an `emit` that writes LLVM instructions. A kernel calls it without its
first parameter, and its docstring says what that call does.
"""
