"""Plain NumPy oracles, written from the papers and not from the kernels."""
