"""Fits the learned anomaly detector to good pictures and to defects planted in them, and measures what it can see.

Constants marked "set by trial" were chosen by the share of planted defects that were found in held-out pictures of
the real sets' training halves.
"""
