"""From a trigger to a result."""
