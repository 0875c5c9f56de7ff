"""The source that sums the loss and its gradient over samples, with one sample in each SIMD lane.

Begin with `work.py`, which names the terms, and `tiles.py`, which has the samples' layout. `source.py`
answers the descent's loop. It has `chunks.py` make a pass, which hands blocks of tiles to one of three kinds
of sums: `fused.py`, `short.py` or `blocked.py`. The samples come from `making.py`, or a user's from
`arrays.py`.
"""
