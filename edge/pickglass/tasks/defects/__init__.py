"""Finds and names fabric defects."""
