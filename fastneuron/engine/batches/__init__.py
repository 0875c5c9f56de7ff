"""Sets up the descent on a few samples a step; `kernels/batches/` has the idea.

`layout.py` decides how the work is laid out, `supply.py` provides the samples, `parts.py` builds a thread's
kernels, and `source.py` joins them.
"""
