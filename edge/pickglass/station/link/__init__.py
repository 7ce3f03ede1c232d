"""The connection to the broker: results go out, and requests come in."""
