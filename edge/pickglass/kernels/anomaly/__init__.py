"""The kernels of the anomaly detector that the tasks share."""
