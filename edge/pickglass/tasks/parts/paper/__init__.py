"""The published method: a PCA model for each class, and an SVM on their residuals."""
