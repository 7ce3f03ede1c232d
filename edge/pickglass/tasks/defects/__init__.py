"""Finds and names fabric defects. Start at judge.py; false_alarms.py sets the limit.

docs/defects-method.md describes the method and maps the code. Constants marked "set by trial" were chosen on simulated
cloth and on the training halves of AITEX and TILDA, with planted defects.
"""
