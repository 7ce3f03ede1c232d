"""The published method: co-occurrence features and a small network."""
