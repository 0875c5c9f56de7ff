"""Sweeps as Slurm array jobs. Slurm does the scheduling; each task runs its cells as a local sweep does."""
