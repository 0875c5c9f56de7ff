"""Descent on samples: what is stored, who makes the passes, and the kernels' arrays."""
