"""Grades pilling from 1 (worst) to 5 (none). Start at judge.py; docs/pilling-method.md has the method."""
