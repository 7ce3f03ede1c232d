"""Stop rules and seams: what on a roll should stop the machine, and the latch that holds it. See docs/stops.md."""
