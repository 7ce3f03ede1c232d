"""Text from elsewhere, on the user's terminal."""


def plain(text: str) -> str:
    """Without the control characters by which a name from the broker could forge a line or drive the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)
