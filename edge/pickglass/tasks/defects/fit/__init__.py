"""Fitting a defect model. Start at learner.py."""
