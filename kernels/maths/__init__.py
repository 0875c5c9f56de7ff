"""The maths, without branches on data. It runs on SIMD lanes, on a GPU thread and on NumPy arrays."""
