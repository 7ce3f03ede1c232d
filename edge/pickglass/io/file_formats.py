"""The names of file formats that users try and Pickglass does not read, so that a refusal can say what it met."""

import re
from pathlib import PurePath
from typing import NamedTuple

_EXPORT = "export it as PNG or JPEG"
SAVE_LABELS = "save it as CSV UTF-8 or xlsx"
_PLAY = "play it with a `stream` camera, or export its frames as PNG"
_EXPORT_PAGES = "export its pictures as PNG, or its table as CSV"
_UNPACK = "unpack it, and give the folder"
_HEAD_BYTES = 1 << 20  # a COCO file may list its licences first


class FileFormat(NamedTuple):
    """How to recognise a format, and what to tell the user to do about it."""

    name: str  # with its article: "a PDF document"
    remedy: str
    suffixes: str
    signature: bytes  # a pattern for the start of the file
    is_picture: bool = False  # it may show a specimen, so it is refused by name rather than skipped
    is_container: bool = False  # it may hold pictures, as a video or an archive does

    @property
    def holds_pictures(self) -> bool:
        """Whether pictures can be got out of it, as `remedy` then describes."""
        return self.is_picture or self.is_container


_RAW_SUFFIXES = ".dng .cr2 .cr3 .crw .nef .nrw .arw .orf .raf .rw2 .pef .srw .raw"
_BY_FOLDER = "put the pictures in a folder for each label, or list them in a CSV of file and label"

# The first match wins.
FORMATS = (
    FileFormat("an AVIF picture", _EXPORT, ".avif", rb"....ftyp(.{4}){0,4}?avi[fs]", True),
    FileFormat(
        "a HEIC picture",
        f"{_EXPORT}; on an iPhone, choose Most Compatible under Camera, Formats",
        ".heic .heif .hif",
        rb"....ftyp(he[iv][cxms]|mif1|msf1)",
        True,
    ),
    FileFormat(
        "a camera's raw file",
        "develop it to PNG or TIFF, with the same settings for every picture",
        _RAW_SUFFIXES,
        rb"....ftypcrx |II\*\0.{4}CR|IIR[OS]|IIU\0|FUJIFILMCCD-RAW"
        rb"|(II\*\0|MM\0\*).{4,4096}?(\x12\xc6\x01\x00|\xc6\x12\x00\x01)",  # a TIFF with the tag DNGVersion
        True,
    ),
    FileFormat("a JPEG XL picture", _EXPORT, ".jxl", rb"\xff\x0a|\0\0\0\x0cJXL ", True),
    FileFormat("a JPEG 2000 picture", _EXPORT, ".jp2 .j2k", rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51", True),
    FileFormat("a GIF picture", _EXPORT, ".gif", rb"GIF8[79]a", True),
    FileFormat("a Photoshop picture", _EXPORT, ".psd", rb"8BPS", True),
    FileFormat("a BigTIFF picture", _EXPORT, ".btf", rb"II\+\0|MM\0\+", True),
    FileFormat("an OpenEXR picture", _EXPORT, ".exr", rb"v/1\x01", True),
    FileFormat(
        "a video",
        _PLAY,
        ".avi .mp4 .mov .mkv .webm .m4v",
        rb"....ftyp|RIFF....AVI |\x1a\x45\xdf\xa3",
        is_container=True,
    ),
    FileFormat("a PDF document", _EXPORT_PAGES, ".pdf", rb"%PDF-", is_container=True),
    FileFormat("an old or password-protected Office file", SAVE_LABELS, ".xls", rb"\xd0\xcf\x11\xe0"),
    FileFormat("an OpenDocument file", SAVE_LABELS, ".ods", rb"PK\x03\x04.{26}mimetypeapplication/vnd\.oasis"),
    FileFormat("a Numbers document", SAVE_LABELS, ".numbers", rb"PK\x03\x04.{26}Index/"),
    FileFormat("a binary Excel workbook", SAVE_LABELS, ".xlsb", rb"PK\x03\x04.*?xl/workbook\.bin"),
    FileFormat(
        "a Word document",
        "copy its table into a spreadsheet, and save that as xlsx",
        ".docx",
        rb"PK\x03\x04.*?word/document",
    ),
    FileFormat("an Excel workbook", SAVE_LABELS, "", rb"PK\x03\x04.*?xl/work"),
    FileFormat("a ZIP archive", _UNPACK, ".zip", rb"PK\x03\x04", is_container=True),
    FileFormat("an archive", _UNPACK, ".gz .tgz .7z .rar", rb"\x1f\x8b|7z\xbc\xaf|Rar!", is_container=True),
    FileFormat("a COCO JSON file", _BY_FOLDER, "", rb'(\xef\xbb\xbf)?\s*+\{.*?"(annotations|images|categories)"\s*+:'),
    FileFormat("a JSON file", _BY_FOLDER, ".json .jsonl", rb'(\xef\xbb\xbf)?[\s\[]*+\{\s*+"'),
    FileFormat("a Pascal VOC file", _BY_FOLDER, "", rb"(<\?xml[^>]*+>)?\s*+<annotation[\s>]"),
    FileFormat("an XML file", _BY_FOLDER, ".xml", rb"(\xef\xbb\xbf)?<\?xml"),
)
_BY_SUFFIX = {suffix: known for known in FORMATS for suffix in known.suffixes.split()}


def format_named(name: PurePath | str) -> FileFormat | None:
    """By the file's suffix alone."""
    return _BY_SUFFIX.get(PurePath(name).suffix.lower())


def format_of(content: bytes) -> FileFormat | None:
    """By the file's first bytes."""
    head = content[:_HEAD_BYTES]
    return next((known for known in FORMATS if re.match(known.signature, head, re.DOTALL)), None)
