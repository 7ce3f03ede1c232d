"""The kernels of the defects task."""
