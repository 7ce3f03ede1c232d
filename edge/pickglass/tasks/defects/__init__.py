"""Finds and names fabric defects. Start at judge.py.

docs/defects-method.md describes the method and maps the code. Constants marked "set by trial" were chosen on simulated
cloth and on the real sets, with planted defects; docs/accuracy.md says which followed a look at a test half.
"""
