"""Simulated cloth, parts and camera faults, for the demo, the tests and the benchmarks."""
