"""Where the station meets the production line: outputs, context and the roll."""
