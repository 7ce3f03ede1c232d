"""The container of models and profiles: an NPZ of a JSON card and plain arrays, sealed by a checksum."""

import hashlib
import io
import math
import zipfile
import zlib
from collections.abc import Mapping
from tokenize import TokenError
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import DTypeLike, NDArray

from pickglass.errors import PickglassError

MAX_ARRAYS = 4096
MAX_CARD_BYTES = 1 << 20

_SEAL = b"pickglass sha256 "  # the zip comment: this, then the digest of every byte before the digest
_DIGEST_LENGTH = 64
_DIRECTORY_ENTRY = b"PK\x01\x02"

Arrays = Mapping[str, NDArray[Any]]
_Card = TypeVar("_Card", bound=Struct)


class Kind(NamedTuple):
    """What tells models and profiles apart as files: their limits, and their words in messages."""

    noun: str
    format: int  # the newest
    key: str  # a field that only this kind of card has, in every version
    max_bytes: int  # of the file, and of its arrays once unpacked
    remedy: str

    def damaged(self, name: str, fault: object) -> PickglassError:
        """The error for a damaged file of this kind."""
        return PickglassError(f"{name} is damaged: {fault}", self.remedy)


class _Version(Struct):
    format: int


def pack(card: Struct, arrays: Arrays) -> bytes:
    """The file's bytes. The same contents give the same bytes."""
    text = np.frombuffer(msgspec.json.encode(card), np.uint8)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in sorted({**arrays, "card": text}.items()):
            member = io.BytesIO()
            np.lib.format.write_array(member, np.asarray(array, order="C"), version=(1, 0), allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), member.getvalue(), zipfile.ZIP_DEFLATED)
        archive.comment = _SEAL + bytes(_DIGEST_LENGTH)
    return seal(buffer.getvalue())


def seal(content: bytes) -> bytes:
    """The file with its last 64 bytes replaced by the SHA-256, in hexadecimal, of those before them."""
    body = content[:-_DIGEST_LENGTH]
    return body + hashlib.sha256(body).hexdigest().encode()


def unpack(content: bytes, name: str, kind: Kind, card_type: type[_Card]) -> tuple[_Card, dict[str, NDArray[Any]]]:
    """Checks the whole file. `name` is for messages."""
    if len(content) > kind.max_bytes:
        raise PickglassError(f"{name} is larger than a {kind.noun} may be ({kind.max_bytes >> 20} MB)", kind.remedy)
    if not content.endswith(_SEAL, 0, -_DIGEST_LENGTH):
        raise PickglassError(f"{name} is cut short, was edited, or is not a Pickglass {kind.noun}", kind.remedy)
    if seal(content) != content:
        raise PickglassError(f"{name} is damaged: its checksum does not match", kind.remedy)
    try:
        arrays = _read_arrays(content, kind.max_bytes)
        text = take(arrays, "card", np.uint8, (None,)).tobytes()
        if len(text) > MAX_CARD_BYTES:
            raise ValueError("its card is too long")
        if kind.key not in msgspec.json.decode(text, type=dict[str, msgspec.Raw]):
            raise PickglassError(f"{name} is damaged or is not a {kind.noun}: it lacks `{kind.key}`", kind.remedy)
        version = msgspec.json.decode(text, type=_Version).format
        if not 1 <= version <= kind.format:
            raise PickglassError(f"{name} has format version {version}, not {kind.format}", "upgrade Pickglass")
        del arrays["card"]
        return msgspec.json.decode(text, type=card_type), arrays
    except msgspec.ValidationError as error:
        raise PickglassError(f"{name} is damaged or is not a {kind.noun}: {error}", kind.remedy) from error
    except (zipfile.BadZipFile, zlib.error, TokenError, msgspec.MsgspecError) as error:
        raise kind.damaged(name, error) from error
    except (ValueError, TypeError, KeyError, EOFError, OverflowError, RuntimeError, SyntaxError) as error:
        raise kind.damaged(name, error) from error


def take(arrays: Arrays, name: str, dtype: DTypeLike, shape: tuple[int | None, ...]) -> NDArray[Any]:
    """The named array, or ValueError unless it has that type and shape. None stands for any length."""
    array = arrays.get(name)
    if array is None:
        raise ValueError(f"it lacks the array {name}")
    fits = array.ndim == len(shape) and all(want in (None, got) for want, got in zip(shape, array.shape, strict=True))
    if array.dtype != dtype or not fits:
        raise ValueError(f"its array {name} has the wrong type or shape")
    return array


def under(prefix: str, arrays: Arrays) -> Arrays:
    """The arrays whose names begin with the prefix, without it."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _read_arrays(content: bytes, max_bytes: int) -> dict[str, NDArray[Any]]:
    if content.count(_DIRECTORY_ENTRY) > 2 * MAX_ARRAYS:  # zipfile would build a record of each before we could count
        raise ValueError(f"it lists more than {MAX_ARRAYS} arrays")
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = archive.infolist()
        if len(members) > MAX_ARRAYS or sum(member.file_size for member in members) > max_bytes:
            raise ValueError(f"it unpacks to more than {MAX_ARRAYS} arrays or {max_bytes >> 20} MB")
        return {member.filename.removesuffix(".npy"): _read_array(archive, member) for member in members}


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any]:
    """A read-only array. `np.load` would allocate whatever the header declares."""
    if member.compress_type != zipfile.ZIP_DEFLATED:
        raise ValueError(f"{member.filename} is not deflated")
    with archive.open(member) as file:
        np.lib.format.read_magic(file)
        shape, by_column, dtype = np.lib.format.read_array_header_1_0(file)
        data = file.read(member.file_size)
    if by_column or dtype.kind not in "iuf" or not dtype.isnative or math.prod(shape) * dtype.itemsize != len(data):
        raise ValueError(f"{member.filename} is not a plain array of numbers")
    array = np.frombuffer(data, dtype).reshape(shape)
    if dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError(f"{member.filename} holds values that are not finite")
    return array
