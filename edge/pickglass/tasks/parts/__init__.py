"""Identifies parts: segmentation, then features, then a classifier. Start at judge.py and docs/parts-method.md."""
