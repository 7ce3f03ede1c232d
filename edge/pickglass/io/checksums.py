"""A checksum in a stored JSON object, as its last member. SQLite has none, and a changed digit is still valid JSON."""

from zlib import crc32

from pickglass.io.sqlite_salvage import Damaged

_KEY = b',"crc32":"'
_MEMBER = _KEY + b'%08x"}'
_MEMBER_BYTES = len(_MEMBER % 0)


def sealed(payload: bytes, salt: str = "") -> bytes:
    """The object with its checksum, which also covers `salt`. An empty object has nothing to guard."""
    return payload if payload == b"{}" else payload[:-1] + _MEMBER % _checksum(payload[:-1], salt)


def verified(stored: bytes | str | None, salt: str = "") -> bytes:
    """The object with its checksum still in it, or Damaged. One that was stored without is taken as it is."""
    content = stored.encode() if isinstance(stored, str) else stored or b""
    member = content[-_MEMBER_BYTES:]
    if member != _MEMBER % _checksum(content[:-_MEMBER_BYTES], salt) and member.startswith(_KEY):
        raise Damaged("a row does not match its checksum")
    return content


def unsealed(stored: bytes | str | None, salt: str = "") -> bytes:
    """The object as it was, or Damaged."""
    content = verified(stored, salt)
    return content[:-_MEMBER_BYTES] + b"}" if content[-_MEMBER_BYTES:].startswith(_KEY) else content


def _checksum(unclosed: bytes, salt: str) -> int:
    """Of the salt and the object, which is given without its closing brace."""
    return crc32(b"}", crc32(unclosed, crc32(salt.encode()) if salt else 0))
