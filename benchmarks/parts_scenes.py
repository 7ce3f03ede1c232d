"""Scenes composed from real pictures of parts: many parts on one belt, and a wrong part shown in every way.

Parts are cut out along the model's own outline, from pictures that it names rightly but was not taught.
"""

from typing import NamedTuple

import cv2
import numpy as np

from pickglass.simulation.faults import spoil
from pickglass.tasks.parts.segmentation import WHOLE_FRAME

MOST_PICTURES = 120
TRIES = 12  # to find a free place
DARK = 60  # grey levels added before a ratio of light is taken, since glare on a dark belt does not light the part
SEEN = 3  # grey levels; an added part that changes no pixel by more than this is not in the picture


class Cutout(NamedTuple):
    image: np.ndarray
    label: str
    alpha: np.ndarray  # of the picture's size
    box: tuple[int, int, int, int]


def cutouts(model, samples, random):
    """Of the pictures that pass under the right name, with one whole part."""
    scene, found = model.judge.scene, []
    for place in random.permutation(len(samples)):
        image, label = samples[place].read(), samples[place].label
        image = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image
        finding = model.inspect(image)
        if (finding.verdict, finding.label) != ("pass", label) or len(finding.regions) > 1:
            continue
        part = scene.segment(image)
        # A set of tight crops has no margin round its parts, and they are whole all the same.
        if part.truncation and scene.frame:
            continue
        alpha = _in_frame(part.mask, part, image)
        found.append(Cutout(image, label, alpha, cv2.boundingRect((alpha > 0.1).astype(np.uint8))))
        if len(found) == MOST_PICTURES:
            break
    return found


def _in_frame(mask, part, image):
    left, top, step, *_ = part.window
    matrix = np.array([[step, 0, left + step / 2 - 0.5], [0, step, top + step / 2 - 0.5]])
    return cv2.warpAffine(mask.astype(np.float32), matrix, image.shape[1::-1])


def _with_rim(cutout, scene):
    """Its holes and a rim of its own belt keep whatever the model's outline missed, whose loss would be damage."""
    part = scene.segment(cutout.image)
    alpha = _in_frame(cv2.dilate(part.filled, np.ones((3, 3)), iterations=2), part, cutout.image)
    alpha = cv2.GaussianBlur(cv2.dilate(alpha, np.ones((5, 5))), (0, 0), max(1, part.window.step))
    return cutout._replace(alpha=alpha, box=cv2.boundingRect((alpha > 0.1).astype(np.uint8)))


def paste(image, cutout, x, y, zoom=1.0, contrast=1.0):
    """The picture with the part centred there, and the part's alpha in it."""
    left, top, width, height = cutout.box
    layers = [layer[top : top + height, left : left + width].astype(np.float32) for layer in cutout[:3:2]]
    size = max(1, round(width * zoom)), max(1, round(height * zoom))
    move = np.array([[1, 0, round(x - size[0] / 2)], [0, 1, round(y - size[1] / 2)]], np.float32)
    part, alpha = (
        cv2.warpAffine(cv2.resize(layer, size, interpolation=cv2.INTER_AREA), move, image.shape[1::-1])
        for layer in layers
    )
    return (image + (part - image) * alpha[..., None] * contrast + 0.5).astype(np.uint8), alpha


def wrong_parts(model, samples, rounds, seed=1):
    """(kind, picture, label): the picture may pass only under that label, or with None not at all."""
    random = np.random.default_rng(seed)
    found = cutouts(model, samples, random)
    is_surface = model.judge.scene.segmenter == WHOLE_FRAME
    for number in range(rounds):
        right = found[number % len(found)]
        others = [cutout for cutout in found if cutout.label != right.label]
        wrong = others[random.integers(len(others))]
        for kind, image in (_mixed if is_surface else _added)(right, wrong, random):
            if cv2.absdiff(image, right.image).max() > SEEN:
                yield kind, image, None
        for _ in range(3):
            yield from ((kind, image, right.label) for kind, image in _spoilt(right, is_surface, random))


def _added(right, wrong, random):
    image, _, alpha, (left, top, across, down) = right
    (height, width), size = alpha.shape, np.array(wrong.box[2:])
    near = cv2.dilate((alpha > 0.1).astype(np.uint8), np.ones((15, 15)))

    def inside(zoom=1):
        margin = size * zoom / 2 + 4
        return random.uniform(margin, np.maximum(margin + 1, (width, height) - margin))

    def at_edge(shown):
        place, axis = inside(), random.integers(2)
        depth = shown(size[axis]) - size[axis] / 2
        place[axis] = depth if random.integers(2) else (width, height)[axis] - depth
        return place

    def apart(kind, place, **look):
        for _ in range(TRIES):
            scene, added = paste(image, wrong, *place(), **look)
            if added.sum() > 8 and not (added * near).any():
                return [(kind, scene)]
        return []

    yield from apart("whole", inside)
    for contrast in (0.5, 0.33):
        yield from apart("faint", inside, contrast=contrast)
    yield from apart("very faint", inside, contrast=random.uniform(0.1, 0.25))
    for contrast in (1, 0.5):
        yield from apart("small", lambda: inside(0.4), zoom=0.4, contrast=contrast)
    yield from apart("cut", lambda: at_edge(lambda side: side - random.uniform(1, 12)))
    yield from apart("cut", lambda: at_edge(lambda side: side * random.uniform(0.25, 0.7)))
    yield from apart("sliver", lambda: at_edge(lambda _: max(width, height) * random.uniform(0.01, 0.025)))
    for _, scene in apart("", inside):
        change = cv2.GaussianBlur(scene.astype(np.float32) - image, (0, 0), size.max() * random.uniform(0.02, 0.1))
        yield "blurred", np.clip(image + change, 0, 255).astype(np.uint8)
    for zoom, contrast in ((1, 1), (0.4, 1), (1, 0.5), (1, 0.33)):
        bearing = random.uniform(0, 2 * np.pi)
        for reach in range(int(max(across, down) + zoom * size.max()) // 2 + 4, 0, -max(2, width // 200)):
            centre = left + across / 2 + reach * np.cos(bearing), top + down / 2 + reach * np.sin(bearing)
            scene, added = paste(image, wrong, *centre, zoom, contrast)
            if (added * alpha).sum() > 1:
                if added.sum() > 0.5 * wrong.alpha.sum() * zoom**2:
                    yield "touching", scene
                break
    solid = (alpha > 0.5).astype(np.uint8)
    hollow = cv2.fillConvexPoly(np.zeros_like(solid), cv2.convexHull(cv2.findNonZero(solid)), 1) - solid
    _, radius, _, centre = cv2.minMaxLoc(cv2.distanceTransform(hollow, cv2.DIST_L2, 3))
    if radius > 0.12 * max(across, down):
        for contrast in (1, 0.5):
            yield "in a hole", paste(image, wrong, *centre, min(1, 1.5 * radius / size.max()), contrast)[0]
    if top > (depth := int(random.uniform(0.03, 0.12) * min(height, width))) + 10:
        scene = image.copy()
        scene[:depth] = cv2.mean(wrong.image, (wrong.alpha > 0.9).astype(np.uint8))[:3]
        yield "long", scene


def _mixed(right, wrong, random):
    other = cv2.resize(wrong.image, right.image.shape[1::-1])
    for kind, share in (("half another class", 0.5), ("a quarter another class", 0.25)):
        scene, turns = right.image.copy(), random.integers(4)
        view = np.rot90(scene, turns)
        view[: int(share * len(view))] = np.rot90(other, turns)[: int(share * len(view))]
        yield kind, scene


def _spoilt(cutout, is_surface, random):
    image, _, alpha, (left, top, across, down) = cutout
    length, seed = 50 if is_surface else max(across, down), int(random.integers(1000))
    yield "defocus", spoil(image, "defocus", min(3, length * random.uniform(0.02, 0.16) / 12), seed=seed, noise=1)
    smear = min(2, length * random.uniform(0.05, 0.4) / 40)
    yield "motion", spoil(image, "motion", smear, angle=random.uniform(0, 180), seed=seed, noise=1)
    zoom = np.exp(random.uniform(-1.4, 0.6))
    yield "rescaled", cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    matrix = cv2.getRotationMatrix2D((left + across / 2, top + down / 2), 0, np.exp(random.uniform(-1, 0.6)))
    yield "rescaled", cv2.warpAffine(image, matrix, image.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
    share = random.uniform(0.15, 0.8)
    x, y = int(left + across * share), int(top + down * share)
    cropped = (image[:, :x], image[:, x:], image[:y], image[y:])[random.integers(4)]
    if min(cropped.shape[:2]) > 16:
        yield "cropped", cropped.copy()
    ground = cv2.mean(image, None if is_surface else (alpha == 0).astype(np.uint8))[:3]
    for kind, colour in (("under paper", (235, 235, 235)), ("under the belt's colour", ground)):
        centre, reach = (
            random.uniform((left, top), (left + across, top + down)),
            max(across, down) * random.uniform(0.2, 0.5),
        )
        corners = (centre - reach).astype(int).tolist(), (centre + reach).astype(int).tolist()
        yield kind, cv2.rectangle(image.copy(), *corners, colour, cv2.FILLED)


def crowds(model, samples, scenes, *, touching=False, seed=2):
    """(picture, labels) of 5 to 50 parts at their own size, on a bare belt that is as large as they need.

    With `touching`, every third part lies against the one before it.
    """
    random = np.random.default_rng(seed)
    found = cutouts(model, samples, random)
    found = [cutout for cutout in found if model.judge.scene.frame in (None, tuple(sorted(cutout.alpha.shape)))]
    found = found if touching else [_with_rim(cutout, model.judge.scene) for cutout in found]
    for _ in range(scenes):
        chosen = [found[place] for place in random.integers(len(found), size=random.integers(5, 51))]
        gap = round(2 * model.judge.scene.step)
        area = 3 * sum((cutout.box[2] + 2 * gap) * (cutout.box[3] + 2 * gap) for cutout in chosen)
        image = _bare_belt(chosen[0], found, area, tiled=model.judge.scene.pattern is not None)
        taken, labels, last = np.zeros(image.shape[:2], np.uint8), [], None
        for number, cutout in enumerate(chosen):
            against = last if touching and number % 3 == 2 else None
            if last := _lay(image, taken, cutout, against, gap, random):
                labels.append(cutout.label)
        yield image, labels


def _bare_belt(cutout, others, area, *, tiled):
    """A plain belt is stretched to that area. A patterned one is mirrored, so that its ribs keep their size."""
    image, hole = cutout.image, cv2.dilate((cutout.alpha > 0).astype(np.uint8), np.ones((41, 41)))
    clear = (one for one in others if tiled and one.alpha.shape == hole.shape and not (one.alpha * hole).any())
    if other := next(clear, None):
        alpha = cv2.blur(hole.astype(np.float32), (15, 15))[..., None]
        image = (image + alpha * (other.image.astype(np.float32) - image)).astype(np.uint8)
    else:
        image = cv2.inpaint(image, hole, 3, cv2.INPAINT_TELEA)
    zoom = max(1, (area / hole.size) ** 0.5)
    if not tiled:
        return cv2.resize(image[4:-4, 4:-4], (round(zoom * image.shape[1]), round(zoom * len(image))))
    return cv2.copyMakeBorder(
        image, 0, round((zoom - 1) * len(image)), 0, round((zoom - 1) * image.shape[1]), cv2.BORDER_REFLECT
    )


def _lay(image, taken, cutout, against, gap, random):
    """Pastes a part in a free place, or against the part with that centre, and gives its own centre."""
    left, top, width, height = cutout.box
    part, alpha = (layer[top : top + height, left : left + width] for layer in cutout[:3:2])
    solid = np.pad(alpha > 0.5, gap).astype(np.uint8)
    room = solid if against else cv2.dilate(solid, np.ones((2 * gap + 1,) * 2))
    filled = cv2.drawContours(room.copy(), cv2.findContours(room, cv2.RETR_EXTERNAL, 1)[0], -1, 1, cv2.FILLED)
    limit = np.array(taken.shape[::-1]) - filled.shape[::-1] - gap
    if limit.min() <= gap:
        return None
    places = random.integers(gap, limit, (20 * TRIES, 2))
    if against:
        bearing = random.uniform(0, 2 * np.pi)
        places = np.arange(max(taken.shape))[:, None] * (np.cos(bearing), np.sin(bearing)) + against
        places = (places - np.array(filled.shape[::-1]) / 2).astype(int)
    for x, y in places[((places >= gap) & (places < limit)).all(axis=1)].tolist():
        spot = taken[y : y + len(filled), x : x + filled.shape[1]]
        if not (spot & filled).any():
            cv2.drawContours(spot, cv2.findContours(solid, cv2.RETR_EXTERNAL, 1)[0], -1, 1, cv2.FILLED)
            view = image[y + gap : y + gap + height, x + gap : x + gap + width]
            # The part takes on the light of its new place.
            around = alpha < 0.5
            gain = (np.median(view[around]) + DARK) / (np.median(part[around]) + DARK) if around.any() else 1
            view[:] = np.clip(view + (part * np.float32(gain) - view) * alpha[..., None] + 0.5, 0, 255)
            return x + filled.shape[1] / 2, y + len(filled) / 2
    return None
