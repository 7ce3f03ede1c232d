"""Data sets, splits, evaluation and reports. Knows no task."""
