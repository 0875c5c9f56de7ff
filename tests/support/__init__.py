"""Tools that several test files use: random specs, stand-ins, and a Slurm cluster."""
