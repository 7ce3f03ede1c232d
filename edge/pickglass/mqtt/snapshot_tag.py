"""A snapshot names its result in a JPEG comment, so that a screen can show the picture beside its own verdict."""

_START, _JFIF, _COMMENT = b"\xff\xd8", b"\xff\xe0", b"\xff\xfe"  # markers of ITU-T T.81
_PREFIX = b"pickglass result "
_LONGEST_ID = 100  # bytes
TAG_BYTES = len(_COMMENT) + 2 + len(_PREFIX) + _LONGEST_ID  # the most that a tag adds


def tagged(jpeg: bytes, result_id: str) -> bytes:
    """The JPEG, with the comment before its picture."""
    place, text = _place(jpeg), _PREFIX + result_id.encode()[:_LONGEST_ID]
    return jpeg[:place] + _COMMENT + (len(text) + 2).to_bytes(2) + text + jpeg[place:]


def tagged_id(jpeg: bytes) -> str | None:
    """The `id` of the snapshot's result; None if it names none."""
    place = _place(jpeg)
    text = jpeg[place + 4 : _segment_end(jpeg, place)] if jpeg.startswith(_COMMENT, place) else b""
    return text.removeprefix(_PREFIX).decode(errors="replace") if text.startswith(_PREFIX) else None


def _place(jpeg: bytes) -> int:
    """JFIF wants its own segment first."""
    return _segment_end(jpeg, len(_START)) if jpeg.startswith(_START + _JFIF) else len(_START)


def _segment_end(jpeg: bytes, start: int) -> int:
    return start + 2 + int.from_bytes(jpeg[start + 2 : start + 4])
