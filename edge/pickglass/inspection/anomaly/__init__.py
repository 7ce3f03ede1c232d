"""The learned anomaly detector, for prints, objects and whatever else is not the same everywhere.

`levels.py` measures the cells of a pyramid, `mixture.py` and `places.py` compare them with the taught pictures, and
a small network in `detector.py` gives each cell the log odds of a defect. `training/anomaly` fits all three.
docs/defects-method.md describes the method.
"""
