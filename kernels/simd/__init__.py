"""Compiling, SIMD lanes, structs and threads. Only it uses Numba's private API."""
