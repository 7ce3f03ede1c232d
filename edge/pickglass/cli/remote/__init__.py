"""Commands that talk to stations through the broker."""
