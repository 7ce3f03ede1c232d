"""A checksum in a stored JSON object, as its last member. SQLite has none, and a changed digit is still valid JSON."""

import zlib

from pickglass.io.sqlite_salvage import Damaged

_KEY = b',"crc32":"'
_MEMBER = _KEY + b'%08x"}'
_MEMBER_BYTES = len(_MEMBER % 0)


def sealed(payload: bytes, salt: str = "") -> bytes:
    """The object with its checksum, which also covers `salt`. An empty object has nothing to guard."""
    return payload if payload == b"{}" else payload[:-1] + _MEMBER % _checksum(payload, salt)


def unsealed(stored: bytes | str | None, salt: str = "") -> bytes:
    """The object as it was, or Damaged. One that was stored without a checksum is taken as it is."""
    content = stored.encode() if isinstance(stored, str) else stored or b""
    if not content[-_MEMBER_BYTES:].startswith(_KEY):
        return content
    payload = content[:-_MEMBER_BYTES] + b"}"
    if content[-_MEMBER_BYTES:] != _MEMBER % _checksum(payload, salt):
        raise Damaged("a row does not match its checksum")
    return payload


def _checksum(payload: bytes, salt: str) -> int:
    return zlib.crc32(payload, zlib.crc32(salt.encode()))
