"""The exact loss between real units whose activations are formulas.

The loss is a sum of overlaps of pairs of units. Begin with `units.py`, which says what a method for an
overlap must offer; `closed.py` and `series.py` have the methods. `pairs.py` makes the sum, and `networks.py`
offers it to the descent's loop.
"""
