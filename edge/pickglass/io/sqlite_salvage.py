"""Reads what survives of a damaged SQLite file, and replaces the file without destroying it.

SQLite gives up at the first bad page, and Python has no binding of its recovery extension. So this reads the leaf
pages themselves, as https://sqlite.org/fileformat.html describes them. The caller must check each row that it gets.
"""

import os
import sqlite3
import struct
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, pairwise
from pathlib import Path
from typing import Any

from msgspec import MsgspecError

_MAGIC = b"SQLite format 3\0"
_DEFAULT_PAGE_BYTES = 4096
_TABLE_LEAF = 13
_OTHER_TREE_PAGES = (2, 5, 10)
_WAL_HEADER_BYTES = 32
_FRAME_HEADER = struct.Struct(">II8s8x")  # page number, nonzero on a commit, salt
_INTEGER_BYTES = (0, 1, 2, 3, 4, 6, 8)  # by serial type
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_TOOBIG)
_BAD_SECTOR_CODES = (sqlite3.SQLITE_IOERR_READ, sqlite3.SQLITE_IOERR_SHORT_READ, sqlite3.SQLITE_IOERR_CORRUPTFS)


class Damaged(Exception):
    """The file can be read, but does not hold what was written to it."""


def is_damage(error: BaseException) -> bool:
    """Whether an error from reading a database, or decoding its rows, is the file's fault and not its disk's."""
    if isinstance(error, sqlite3.DatabaseError) and not isinstance(error, sqlite3.ProgrammingError):
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)  # text that is not UTF-8 has no code
        return code & 0xFF in _DAMAGE_CODES or code in _BAD_SECTOR_CODES
    return isinstance(error, Damaged | MsgspecError | UnicodeDecodeError)


class DatabasePages:
    """A database file and its write-ahead log. Either may be missing."""

    def __init__(self, path: Path) -> None:
        self._path = path
        header, log, size = b"", b"", 0
        with suppress(FileNotFoundError):
            log = path.with_name(f"{path.name}-wal").read_bytes()
        with suppress(FileNotFoundError), path.open("rb") as file:
            size, header = os.fstat(file.fileno()).st_size, _read(file.fileno(), 0, 100)
        stated = int.from_bytes(header[16:18])
        sound = header.startswith(_MAGIC) and stated >= 512 and stated.bit_count() == 1
        self.page_bytes = stated if sound else _DEFAULT_PAGE_BYTES
        self._present = -(-size // self.page_bytes)
        self._total = max(self._present, int.from_bytes(header[28:32]) if sound else 0)
        self._frames = _committed_frames(log, self.page_bytes)
        self._logged = dict(self._frames)
        self._understood = {1}

    def rows(self) -> Iterator[tuple[int, list[Any]]]:
        """The rowid and values of every table's rows. Of several versions of a row, the newest comes first."""
        with (self._path if self._present else Path(os.devnull)).open("rb") as file:
            self._file = file.fileno()
            for number, page in reversed(self._frames):
                yield from self._leaf(number, page)
            for number in range(2, self._present + 1):  # the first holds the schema
                yield from self._leaf(number, self._stored(number))

    @property
    def unread(self) -> int:
        """Once `rows` has ended: how many pages were missing or not understood."""
        return max(0, self._total - len(self._understood))

    def _stored(self, number: int) -> bytes:
        return _read(self._file, (number - 1) * self.page_bytes, self.page_bytes) if number > 0 else b""

    def _leaf(self, number: int, page: bytes) -> Iterator[tuple[int, list[Any]]]:
        if page and page[0] in _OTHER_TREE_PAGES:
            self._understood.add(number)
        if not page or page[0] != _TABLE_LEAF:
            return
        for pointer in range(8, min(8 + 2 * int.from_bytes(page[3:5]), len(page)), 2):
            try:
                row = self._cell(page, int.from_bytes(page[pointer : pointer + 2]))
            except (IndexError, ValueError):
                continue
            self._understood.add(number)
            yield row

    def _cell(self, page: bytes, at: int) -> tuple[int, list[Any]]:
        size, at = _varint(page, at)
        rowid, at = _varint(page, at)
        # How much of a record stays on its page: X, M and K in the format's section on B-tree pages.
        most, least = self.page_bytes - 35, (self.page_bytes - 12) * 32 // 255 - 23
        spilt = least + (size - least) % (self.page_bytes - 4)
        local = size if size <= most else spilt if spilt <= most else least
        record, link, chain = bytearray(page[at : at + local]), page[at + local : at + local + 4], set()
        while len(record) < size:
            number = int.from_bytes(link)
            overflow = self._logged.get(number) or self._stored(number)
            if number in chain or not overflow:
                raise ValueError("a broken overflow chain")
            chain.add(number)
            link = overflow[:4]
            record += overflow[4:]
        self._understood |= chain
        return rowid, _values(bytes(record[:size]))


def draft_of(path: Path) -> Path:
    """A free name under which to build a file's successor."""
    draft = path.with_name(f"{path.name}-draft")
    draft.unlink(missing_ok=True)
    return draft


def spare_folder(path: Path, reason: str) -> Path:
    """An unused name beside the file, such as `damaged-20270102-145000`."""
    stem = f"{reason}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}"
    folders = (path.with_name(f"{stem}-{number}" if number > 1 else stem) for number in count(1))
    return next(folder for folder in folders if not folder.exists())


def replace(path: Path, draft: Path, folder: Path) -> None:
    """Moves the database into `folder` and the draft into its place. After a crash, `finish_replacing` goes on.

    Close a connection to the old file only afterwards: SQLite then leaves the moved file and its log as they are.
    """
    _sync(draft)
    folder.mkdir()
    draft.rename(folder / f"{path.name}-successor")
    _sync(folder)
    finish_replacing(path)


def finish_replacing(path: Path) -> None:
    """Does nothing unless `replace` was cut short."""
    for successor in path.parent.glob(f"*/{path.name}-successor"):
        for suffix in "", "-wal", "-shm":
            with suppress(FileNotFoundError):
                path.with_name(path.name + suffix).rename(successor.with_name(path.name + suffix))
        successor.rename(path)
        _sync(path.parent)
        with suppress(OSError):  # it stays unless it is empty
            successor.parent.rmdir()


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _read(descriptor: int, offset: int, size: int) -> bytes:
    try:
        return os.pread(descriptor, size, offset)
    except OSError:  # a bad sector
        return b""


def _committed_frames(log: bytes, page_bytes: int) -> list[tuple[int, bytes]]:
    """Page number and content, oldest first. Unlike SQLite, this goes on past a frame that is damaged."""
    step = _FRAME_HEADER.size + page_bytes
    starts = range(_WAL_HEADER_BYTES, len(log) - step + 1, step)
    headers = [_FRAME_HEADER.unpack_from(log, start) for start in starts]
    # The log is overwritten from its start, each time under a new salt.
    salts = [log[16:24], *(salt for _, _, salt in headers)]
    current = next((salt for salt, after in pairwise(salts) if salt == after and any(salt)), None)
    frames, committed = [], 0
    for start, (number, commit, salt) in zip(starts, headers, strict=True):
        if salt == current:
            frames.append((number, log[start + _FRAME_HEADER.size : start + step]))
            committed = len(frames) if commit else committed
    return frames[:committed]


def _varint(content: bytes, at: int) -> tuple[int, int]:
    value = 0
    for place in range(at, at + 8):
        value = value << 7 | content[place] & 0x7F
        if content[place] < 0x80:
            return value, place + 1
    raise ValueError("a larger number than any that Pickglass stores")


def _values(record: bytes) -> list[Any]:
    """Decodes by serial type: 0 null, 1 to 6 integers, 7 real, 8 and 9 are 0 and 1, then blob or text."""
    end, at = _varint(record, 0)
    start = end
    values: list[Any] = []
    while at < end:
        kind, at = _varint(record, at)
        size = (kind - 12) // 2 if kind >= 12 else 8 if kind == 7 else _INTEGER_BYTES[kind] if kind < 7 else 0
        content, start = record[start : start + size], start + size
        if kind >= 12:
            values.append(content.decode() if kind % 2 else content)
        elif kind == 7:
            values.append(struct.unpack(">d", content.ljust(8))[0])
        else:
            values.append(None if kind == 0 else kind - 8 if kind > 7 else int.from_bytes(content, signed=True))
    if start != len(record):
        raise ValueError("a record of the wrong length")
    return values
