"""Printable reports from stored results: of a roll, a specimen or lot, and a shift."""
