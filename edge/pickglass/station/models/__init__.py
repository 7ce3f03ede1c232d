"""The models that a station holds, and changing them."""
