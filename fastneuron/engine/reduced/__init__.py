"""Fresh Gaussian samples in the span of the units. `kernels/reduced/` has the idea."""
