"""Fitting a parts model. Start at learner.py."""
