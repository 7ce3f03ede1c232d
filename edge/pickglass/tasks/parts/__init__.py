"""Identifies parts."""
