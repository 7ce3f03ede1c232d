"""The published method: a PCA model for each class, and an SVM on their residuals.

It follows "Adaptive Principal Component Analysis Combined with Feature Extraction-Based Method for Feature
Identification in Manufacturing". docs/parts-method.md lists what is defined here, and what departs from it.
"""
