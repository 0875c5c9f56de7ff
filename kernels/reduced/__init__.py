"""Descent on fresh Gaussian samples in the span of the units, at a cost that does not depend on d.

The outputs depend on a sample only through its coordinates in the span, so those are drawn (`draws.py`) and
give the usual gradient there (`sums.py`). Outside the span the gradient is L·T up to a rotation, where L
comes from the units' slopes and T is a small random matrix (`outside.py`). That takes a few more coordinates,
which a rotation empties again after the step (`rotation.py`). The units' inner products then have exactly the
law that they have in all d dimensions. `source.py` joins these parts.

The code serves one start, or one in each lane, with the same bits.
"""
