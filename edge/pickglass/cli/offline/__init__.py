"""Commands that need only pictures and a model."""
