"""The kernels of the pilling task."""
