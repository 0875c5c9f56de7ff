"""fastneuron's benchmarks. See docs/benchmarks.md."""
