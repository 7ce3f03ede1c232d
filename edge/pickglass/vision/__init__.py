"""Computer vision that several tasks share."""
