"""A whole line on one machine, with simulated cloth."""
