"""Fitting a pilling model. Start at learner.py."""
