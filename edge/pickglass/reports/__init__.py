"""Sheets for people, from stored results: a roll, a specimen or lot, a shift."""
