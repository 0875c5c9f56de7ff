"""Sweeps as Slurm array jobs. Slurm does the scheduling; each task runs its cells as a local sweep does.

Begin with `submission.py`, which runs on the login node, and `task.py`, which runs in the job.
"""
