"""Independent answers to test against. They share no code with the kernels."""
