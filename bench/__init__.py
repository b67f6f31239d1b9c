"""The side-by-side table, the demo, and asv's benchmarks."""
