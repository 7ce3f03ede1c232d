"""Ways to spoil bytes, a card and arrays, and pictures that no camera would give."""

import copy

import cv2
import numpy as np

INTEGERS = [0, 1, -1, 2, 3, 7, 255, 256, 4095, 32767, 65535, 10**6, 2**31 - 1, 2**31, -(2**31), 2**63, 10**30]
FLOATS = [0.0, -1.0, 0.5, 1.0, 5.0, 1e-320, 1e-30, 1e-9, 1e9, 1e38, 1e308, -1e308]
STRANGERS = [None, True, "", "good", "\0", "x" * 3000, [], {}, [[[[]]]], 1, 0.5]
WORDS = [b"\0\0\0\0", b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", b"\0\0\x75\x30", b"\x30\x75", b"\xff\xd9", b"\x80"]


def spoilt_bytes(rng, content, words=WORDS):
    data = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4, 12])):
        near = rng.randrange(min(len(data), 200) + 1)  # headers and directories lie at the ends
        at = rng.choice([rng.randrange(len(data) + 1), near, len(data) - near])
        length, word = rng.choice([1, 2, 4, 30, 500]), rng.choice(words)
        match rng.randrange(7):
            case 0 | 1 if at < len(data):
                data[at] ^= 1 << rng.randrange(8)
            case 2:
                data[at : at + len(word)] = word
            case 3:
                data[at:at] = word * rng.choice([1, 1, 1, 300])
            case 4:
                del data[at : at + rng.choice([length, length, len(data)])]
            case 5:
                data[at:at] = data[rng.randrange(len(data) + 1) :][:length]
            case _:
                data[at : at + length] = rng.randbytes(length)
    return bytes(data)


def spoil_card(rng, card):
    """Changes one value, at any depth, and says which."""
    holder, key, path = rng.choice(list(_places(card, "")))
    value = holder[key]
    if rng.random() < 0.1 or value is None or isinstance(value, str):
        holder[key] = copy.deepcopy(rng.choice(STRANGERS))
    elif isinstance(value, bool):
        holder[key] = not value
    elif isinstance(value, int):
        holder[key] = rng.choice([rng.choice(INTEGERS), value + 1, value - 1, value * 2, value * 8])
    elif isinstance(value, float):
        holder[key] = rng.choice([rng.choice(FLOATS), -value, value * 10, value / 100])
    elif isinstance(value, list):
        holder[key] = rng.choice([[], value[:1], value[1:], value[::-1], value * 2, value * 50])
    elif value:
        del value[rng.choice(list(value))]
    return f"{path} = {holder[key]!r:.60}"


def spoil_array(rng, arrays):
    name = rng.choice(sorted(arrays))
    array = arrays[name].copy()
    kind = np.finfo(array.dtype) if array.dtype.kind == "f" else np.iinfo(array.dtype)
    extreme = rng.choice([kind.min, kind.max, kind.max // 2, 0, 1, getattr(kind, "tiny", 2)])
    axis = rng.randrange(array.ndim) if array.ndim else None
    match way := rng.randrange(9):
        case 0 | 1 if array.size:
            array.flat[rng.randrange(array.size)] = extreme
        case 2 | 3:
            array[...] = extreme
        case 4:
            array = np.frombuffer(rng.randbytes(array.nbytes), array.dtype).reshape(array.shape)
            array = np.nan_to_num(array)
        case 5:
            array = array.astype(rng.choice(["u1", "i2", "i4", "i8", "f2", "f4", "f8"]))
        case 6 if array.size:
            array = array.take(range(rng.choice([0, 1, array.shape[axis or 0] - 1])), axis) if array.ndim else array
        case 7:
            array = array.repeat(rng.choice([2, 9]), axis)
        case _:
            array = rng.choice([array.T, array.ravel(), array[None], np.flip(array), array.dtype.type(0) - array])
    arrays[name] = np.asarray(array)
    return f"{name}: way {way}, {extreme}"


def odd_picture(rng, like):
    """Of any size, content, channels and strides; often near enough to `like` to reach the whole judge."""
    sides = [16, 17, 19, 31, 33, 63, 64, 65, 127, 255, 257, rng.randrange(16, 400), rng.randrange(16, 400), 1031]
    height, width = rng.choice(sides[:-1]), rng.choice(sides)
    if rng.random() < 0.5:
        height, width = width, height
    shape = (height, width, *like.shape[2:])
    y, x = np.indices(shape)[:2]
    match rng.randrange(8):
        case 0:
            image = np.frombuffer(rng.randbytes(x.size), np.uint8).reshape(shape)
        case 1:
            cell = rng.choice([1, 2, 5, 16])
            image = ((x // cell + y // cell) % 2 * 255).astype(np.uint8)
        case 2:
            image = np.full(shape, rng.choice([0, 128, 255]), np.uint8)
            image[rng.randrange(height) :, rng.randrange(width) :][: rng.choice([0, 1, 9]), : rng.choice([1, 99])] ^= (
                255
            )
        case 3 | 4:
            image = cv2.resize(like, (width, height))
        case 5:
            image = np.roll(like, (rng.randrange(99), rng.randrange(99)), (0, 1))[
                rng.randrange(5) :, rng.randrange(5) :
            ]
        case _:
            image = (
                like[y % like.shape[0], x % like.shape[1]]
                if like.ndim == 2
                else like[y[..., 0] % like.shape[0], x[..., 0] % like.shape[1]]
            )
    if rng.random() < 0.3:
        image = np.dstack([image, 255 - image, image // 2]) if image.ndim == 2 else image[..., 1]
    padded = np.concatenate([image, image[:, :3]], axis=1)[:, : image.shape[1]]
    return rng.choice([image.copy(), padded, image[::-1, ::-1], np.asfortranarray(image), image.repeat(2, 1)[:, ::2]])


def _places(holder, path):
    for key in holder if isinstance(holder, dict) else range(min(len(holder), 3)):
        yield holder, key, f"{path}/{key}"
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key], f"{path}/{key}")
