"""Text from elsewhere, on the user's terminal."""

import re

# Controls, line separators, marks that reorder text, and the bytes of a name that is not UTF-8.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """Without the characters by which a name could forge a line or drive the terminal."""
    return _UNSAFE.sub("?", text)
