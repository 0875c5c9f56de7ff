"""Descent on fresh Gaussian samples in the span of the units, at a cost that is free of d.

A step is the usual one in the span. Outside of it the gradient is L·T up to a rotation, where L holds the
units' slopes and T is random (`outside.py`). That takes a few more coordinates, which a rotation then empties
again (`rotation.py`). The units' inner products have exactly the law that they have in all d dimensions.

The code serves one start, or one in each lane, with the same bits.
"""
