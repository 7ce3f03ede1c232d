import io
import os
import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image as Pillow

from pickglass.errors import PickglassError
from pickglass.io.picture_headers import read_header
from pickglass.io.pictures import MAX_FILE_BYTES, decode_picture, list_folder, read_pages, read_picture
from pickglass.simulation.knit import draw_knit
from tests.rigs.caps import capped

COLOUR = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, (61, 83, 3), np.uint8), (3, 3), 0)
GREY = cv2.cvtColor(COLOUR, cv2.COLOR_BGR2GRAY)


def by_pillow(pixels, kind, mode=None, **options):
    picture = Pillow.fromarray(pixels if pixels.ndim == 2 else pixels[..., ::-1])
    file = io.BytesIO()
    (picture.convert(mode) if mode else picture).save(file, kind, **options)
    return file.getvalue()


def by_opencv(pixels, suffix, *options):
    return cv2.imencode(suffix, pixels, options)[1].tobytes()


def refusal(content):
    with pytest.raises(PickglassError, match=r"^a\.pic ") as caught:
        decode_picture(content, "a.pic")
    return str(caught.value)


@pytest.mark.parametrize(
    ("pixels", "kind", "mode"),
    [(GREY, kind, mode) for kind in ("PNG", "TIFF", "BMP") for mode in ("L", "P", "RGB", "RGBA")]
    + [(COLOUR, kind, mode) for kind in ("PNG", "TIFF", "BMP") for mode in ("RGB", "RGBA")]
    + [(GREY, "PNG", "LA"), (GREY, "TIFF", "LA"), (GREY, "PPM", "L"), (COLOUR, "PPM", "RGB")],
)
def test_the_same_pixels_in_any_form(pixels, kind, mode):
    assert np.array_equal(decode_picture(by_pillow(pixels, kind, mode), ""), pixels)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "BMP"])
def test_a_colour_palette(kind):
    content = by_pillow(COLOUR, kind, "P")
    expected = np.array(Pillow.open(io.BytesIO(content)).convert("RGB"))[..., ::-1]
    assert np.array_equal(decode_picture(content, ""), expected)


def test_alpha_is_dropped():
    assert np.array_equal(decode_picture(by_opencv(np.dstack([COLOUR, GREY]), ".png"), ""), COLOUR)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pnm"])
@pytest.mark.parametrize("gain", [257, 256, 16, 4095 / 255])
@pytest.mark.parametrize("pixels", [GREY, COLOUR])
def test_16_bit_files_full_or_with_12_bits_used(pixels, gain, suffix):
    wide = np.round(pixels * float(gain)).astype(np.uint16)
    assert np.array_equal(decode_picture(by_opencv(wide, suffix), ""), pixels)


@pytest.mark.parametrize("gain", [257, 256])
def test_a_dark_16_bit_picture_is_not_brightened(gain):
    dark = GREY // 16
    assert np.array_equal(decode_picture(by_opencv(dark.astype(np.uint16) * gain, ".png"), ""), dark)


@pytest.mark.parametrize("gain", [1, 4])
def test_few_bits_in_a_16_bit_file_cannot_be_told_from_darkness(gain):
    assert "dark, or uses 10 bits" in refusal(by_opencv(GREY.astype(np.uint16) * gain, ".png"))


@pytest.mark.parametrize("white", [63, 1023, 4095, 16383])
@pytest.mark.parametrize("magic", ["P5", "P2"])
def test_a_pgm_states_its_own_depth(white, magic):
    values = np.round(GREY * (white / 255)).astype(">u2" if white > 255 else "u1")
    body = values.tobytes() if magic == "P5" else " ".join(map(str, values.ravel())).encode() + b"\n"
    found = decode_picture(f"{magic}\n# a comment\n83 61\n{white}\n".encode() + body, "")
    assert np.abs(found.astype(int) - GREY).max() <= (3 if white < 255 else 0)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_rotation(kind, orientation, turns):
    exif = Pillow.Exif()
    exif[0x112] = orientation
    found = decode_picture(
        by_pillow(np.rot90(GREY, turns), kind, exif=exif, quality=100)
        if kind == "JPEG"
        else by_pillow(np.rot90(GREY, turns), kind, exif=exif),
        "",
    )
    assert np.abs(found.astype(int) - GREY).max() <= (2 if kind == "JPEG" else 0)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".tif", ".ppm", ".webp"])
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.97])
def test_a_file_cut_short_is_named(suffix, share):
    content = by_opencv(COLOUR, suffix)
    assert "copy it again" in refusal(content[: int(share * len(content))])


@pytest.mark.parametrize("rest", [b"\xff\xd9", bytes(5000)])
def test_half_a_jpeg_that_was_closed_or_padded(rest):
    content = by_opencv(COLOUR, ".jpg")
    assert "cut short" in refusal(content[: len(content) // 2] + rest)


def test_a_part_on_a_mid_grey_ground_is_not_taken_for_half_a_jpeg():
    picture = np.full((64, 64), 128, np.uint8)
    picture[:24, 20:40] = 30  # touching one edge
    assert decode_picture(by_opencv(picture, ".jpg"), "").shape == (64, 64)


def test_a_jpeg_with_a_lost_sector_is_refused_and_a_plain_one_is_not():
    content = by_opencv(COLOUR, ".jpg")
    assert "damaged" in refusal(content[:1000] + bytes(512) + content[1512:])
    plain = by_pillow(np.full((800, 800), 200, np.uint8), "JPEG", optimize=True)
    assert bytes(512) in plain
    assert (decode_picture(plain, "") == 200).all()


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_webp(mode):
    content = by_pillow(COLOUR, "WEBP", mode, lossless=True, exif=Pillow.Exif().tobytes() if mode == "RGBA" else b"")
    assert read_header(content)[:2] == (83, 61)
    assert np.array_equal(decode_picture(content, ""), COLOUR)


@pytest.mark.parametrize("kind", ["TIFF", "PNG", "WEBP", "MPO", "PPM"])
def test_no_page_after_the_first_goes_unseen(kind):
    more = {"save_all": True, "append_images": [Pillow.fromarray(255 - GREY)]}
    content = by_pillow(GREY, kind) * 2 if kind == "PPM" else by_pillow(GREY, kind, **more)
    assert "holds 2 " in refusal(content)


def test_a_preview_is_no_page():
    preview = Pillow.fromarray(GREY[::2, ::2])
    assert decode_picture(by_pillow(GREY, "MPO", save_all=True, append_images=[preview]), "").shape == GREY.shape
    preview = Pillow.fromarray(GREY[::2, ::2])
    preview.encoderinfo = {"tiffinfo": {254: 1}}
    assert np.array_equal(decode_picture(by_pillow(GREY, "TIFF", save_all=True, append_images=[preview]), ""), GREY)


def test_the_pages_of_a_tiff_and_one_that_is_cut_after_the_first(tmp_path):
    content = by_pillow(GREY, "TIFF", save_all=True, append_images=[Pillow.fromarray(GREY.T)])
    (tmp_path / "a.tif").write_bytes(content)
    assert [page.tolist() for page in read_pages(tmp_path / "a.tif")] == [GREY.tolist(), GREY.T.tolist()]
    assert "cut short" in refusal(content[: len(by_pillow(GREY, "TIFF"))])


@pytest.mark.parametrize(
    ("kind", "words"),
    [("AVIF", "an AVIF picture"), ("GIF", "a GIF"), ("PDF", "a PDF"), ("JPEG2000", "a JPEG 2000")],
)
def test_other_formats_are_named_by_their_content(kind, words):
    assert words in refusal(by_pillow(COLOUR, kind))


def test_raw_and_heic_files_are_named():
    assert "Most Compatible" in refusal(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
    assert "raw file" in refusal(by_pillow(GREY, "TIFF", tiffinfo={50706: b"\1\4\0\0"}))
    with pytest.raises(PickglassError, match="raw file"):
        decode_picture(by_pillow(GREY, "TIFF"), "a.NEF")


@pytest.mark.parametrize("shift", [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_a_bayer_mosaic_is_named_and_fine_cloth_is_not(tmp_path, shift):
    cloth = draw_knit(1, 3)
    cloth = cloth if cloth.ndim == 2 else cloth[..., 1]
    filters = np.roll(np.tile([[0.6, 1], [1, 0.75]], (144, 144)), shift, (0, 1))
    cv2.imwrite(str(tmp_path / "raw.png"), (cloth * filters).astype(np.uint8))
    with pytest.raises(PickglassError, match="Bayer"):
        read_picture(tmp_path / "raw.png")
    cv2.imwrite(str(tmp_path / "fine.png"), cloth[shift[0] :: 3, shift[1] :: 3])
    assert read_picture(tmp_path / "fine.png").shape == (96, 96)


def test_floating_point_pixels_are_named():
    assert "float32" in refusal(by_opencv(GREY.astype(np.float32), ".tif"))


@pytest.mark.parametrize("name", ["A.PNG", "布料 1.png", "ткань.Png", os.fsdecode(b"gr\xfcn.png"), "really-png.jpg"])
def test_any_name(tmp_path, name):
    (tmp_path / name).write_bytes(by_opencv(GREY, ".png"))
    (path,) = list_folder(tmp_path).pictures
    assert np.array_equal(read_picture(path), GREY)


def test_a_pipe_is_not_waited_for_and_a_huge_file_is_not_read(tmp_path):
    os.mkfifo(tmp_path / "pipe.png")
    with pytest.raises(PickglassError, match="not a file"):
        read_picture(tmp_path / "pipe.png")
    with (tmp_path / "huge.png").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(PickglassError, match="larger than 400 MB"):
        read_picture(tmp_path / "huge.png")


@given(
    st.integers(1, 300),
    st.integers(1, 300),
    st.sampled_from(["PNG", "JPEG", "BMP", "TIFF", "PPM", "WEBP"]),
    st.booleans(),
)
def test_the_header_gives_the_size(width, height, kind, colour):
    pixels = np.zeros((height, width, 3) if colour else (height, width), np.uint8)
    assert read_header(by_pillow(pixels, kind))[:2] == (width, height)


def test_a_thumbnail_inside_a_jpeg_is_not_taken_for_the_picture():
    content = by_pillow(GREY, "JPEG", comment=by_opencv(GREY[:8, :8], ".jpg"), progressive=True)
    assert read_header(content)[:2] == (83, 61)


def bombs(side=30_000):
    png, jpeg, bmp = (bytearray(by_opencv(COLOUR, suffix)) for suffix in (".png", ".jpg", ".bmp"))
    struct.pack_into(">II", png, 16, side, side)
    struct.pack_into(">I", png, 29, zlib.crc32(png[12:29]))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, side, side)
    struct.pack_into("<ii", bmp, 18, side, -side)
    tiff = by_pillow(COLOUR, "TIFF")
    for tag, size in ((256, 83), (257, 61)):
        tiff = tiff.replace(struct.pack("<HHII", tag, 4, 1, size), struct.pack("<HHII", tag, 4, 1, side))
    return {"png": png, "jpg": jpeg, "bmp": bmp, "tif": tiff, "pgm": b"P5 %d %d 255\n" % (side, side)}


def test_pixel_bombs_are_refused_from_their_headers(cli, pilling_model, tmp_path):
    for suffix, content in bombs().items():
        (tmp_path / f"bomb.{suffix}").write_bytes(content)
    lines = cli("inspect", pilling_model, tmp_path, status=1, **capped()).stdout.splitlines()
    assert [line.startswith("invalid") and "30000x30000" in line for line in lines] == [True] * 5


def test_a_listing_sorts_out_clutter_and_survives_a_loop(tmp_path):
    root = tmp_path / ".sync" / "data"  # only what lies below the folder can be clutter
    clutter = ["a/._1.png", "a/Thumbs.db", "a/.ipynb_checkpoints", "@eaDir", "__MACOSX", "a/1.overlay.png"]
    for name in ["b/1.JPG", "a/2.png", "a/1.png", "a/notes.txt", *clutter[:2], clutter[5]] + [
        f"{n}/1.png" for n in clutter[2:5]
    ]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    (root / "b/loop").symlink_to(root)
    (root / "b/knot").symlink_to(root / "b/knot")
    listing = list_folder(root)
    assert listing.pictures == [root / "a/1.png", root / "a/2.png", root / "b/1.JPG"]
    assert set(listing.clutter) == {root / name for name in clutter}
    assert listing.others == [root / "a/notes.txt", root / "b/knot"]
