"""Sets up the descent with `data.reduced`; `kernels/reduced/` has the idea.

`placing.py` puts the teacher and the starts into their span, `layout.py` works out the sizes, `parts.py`
builds a thread's kernels, and `source.py` joins them.
"""
