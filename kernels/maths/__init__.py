"""The maths of one unit on one sample, and of drawing that sample.

It has no branches on data, so it runs on SIMD lanes, on a GPU thread and on NumPy arrays. Begin with
`unit.py` for the layout of a unit, and `activations.py` for what a pass asks of an activation.
"""
