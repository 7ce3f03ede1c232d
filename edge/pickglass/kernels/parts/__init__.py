"""The kernels of the parts task."""
