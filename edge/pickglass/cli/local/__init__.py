"""Commands that run on a station's own machine."""
