"""Measuring and applying a station's profile."""
