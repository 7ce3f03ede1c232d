"""Grades pilling from 1 (worst) to 5 (none)."""
