"""Ed25519 keys, their files, and what a signature on a change covers."""

import base64
import hashlib
from pathlib import Path
from typing import NamedTuple

import msgspec

from pickglass.errors import PickglassError
from pickglass.io.files import read_capped, write_whole

_SECRET, _PUBLIC = b"pickglass-secret-key-1", b"pickglass-public-key-1"
_KEY_BYTES = 32

LOOSER = "its pass rule is looser than that of"  # begins the refusal that `allow_looser` overcomes


class Order(NamedTuple):
    """All that a signature binds. The station issues the challenge and honours it once, so no clock is involved."""

    verb: str
    station: str
    model: str
    name: str  # of an uploaded model, else empty
    challenge: str
    allow_looser: bool = False  # the signer means it, even if more will pass
    by: str = ""  # the person for whom the key signs

    def encoded(self) -> bytes:
        """The bytes that are signed."""
        consent = ["allow-looser"] if self.allow_looser else []
        person = [{"by": self.by}] if self.by else []
        change = [self.verb, self.station, self.model, self.name, self.challenge]
        return msgspec.json.encode(["pickglass-change-1", *change, *consent, *person])


def write_keys(secret_file: Path, public_file: Path) -> bytes:
    """Makes a key pair, and returns its public half."""
    from nacl.signing import SigningKey

    for path in (secret_file, public_file):
        if path.exists():
            raise PickglassError(f"{path} exists, and stations may trust it", "choose another name, or remove it")
    key = SigningKey.generate()
    write_whole(secret_file, b"%s %s\n" % (_SECRET, base64.b64encode(bytes(key))), mode=0o600)
    write_whole(public_file, b"%s %s\n" % (_PUBLIC, base64.b64encode(bytes(key.verify_key))))
    return bytes(key.verify_key)


def read_secret_key(path: Path) -> bytes:
    """The 32 bytes of a .key file."""
    return _read_key(path, _SECRET, "give the .key file that `pickglass keygen` made")


def read_public_key(path: Path) -> bytes:
    """The 32 bytes of a .pub file."""
    return _read_key(path, _PUBLIC, "name the .pub file that `pickglass keygen` made")


def fingerprint(public_key: bytes) -> str:
    """A short name for a key: the start of its SHA-256."""
    return hashlib.sha256(public_key).hexdigest()[:12]


def sign(order: Order, secret_key: bytes) -> tuple[bytes, bytes]:
    """The public key and the signature."""
    from nacl.signing import SigningKey

    key = SigningKey(secret_key)
    return bytes(key.verify_key), key.sign(order.encoded()).signature


def is_signed(order: Order, public_key: bytes, signature: bytes) -> bool:
    """Whether `signature` is that key's, over this order."""
    from nacl.exceptions import CryptoError
    from nacl.signing import VerifyKey

    try:
        VerifyKey(public_key).verify(order.encoded(), signature)
    except CryptoError:
        return False
    return True


def _read_key(path: Path, kind: bytes, remedy: str) -> bytes:
    content = read_capped(path, 1024, f"the key {path}", remedy)
    try:
        found, text = content.decode("utf-8-sig").encode().split()
        key = base64.b64decode(text, validate=True)
    except ValueError:
        found = key = b""
    if found != kind or len(key) != _KEY_BYTES:
        raise PickglassError(f"{path} is not a {'secret' if kind == _SECRET else 'public'} key", remedy)
    return key
