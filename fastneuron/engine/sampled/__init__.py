"""The descent on samples: it decides what is stored, allocates the kernels' arrays, and has the passes made.

Begin with `workspace.py`, which chooses the sizes, and `source.py`, which joins the kernels of
`kernels/passes/` and `kernels/screening/` to the loop. `remote.py` extends that to ranks and to a GPU.
`given.py` and `seen.py` use the same kernels outside a run.
"""
