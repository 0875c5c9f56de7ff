"""One run on several ranks. The first plans, writes and reports as if alone; the others only compute.

Begin with `job.py`. How the ranks divide the work is in `engine/division.py`.
"""
