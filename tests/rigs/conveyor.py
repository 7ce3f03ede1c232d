"""Plays pictures of a belt to the station's follower, and tells which true part each of its findings is of."""

from collections import Counter
from itertools import takewhile

import numpy as np

from pickglass.devices.cameras import Frame
from pickglass.station.line.belt import BeltFollower


def until_empty(travels, loads, length):
    """Those travels, up to the one that carries the last part out of a view of that length."""
    return list(takewhile(lambda travel: travel < loads[-1].place + 1.5 * length, travels))


def followed(model, view, travels, state_dir, *, dropped=(), direction="down", will_resume=False):
    """Each part's finding with the travel of its best view, and the problems that would each have left a result.

    `view` gives the picture at a travel. The frames whose numbers are `dropped` are skipped, as by a slow station.
    """
    follower, passages, problems, skipped = BeltFollower(direction, state_dir, live=False), [], [], 0
    for number, travel in enumerate(travels):
        if number in dropped:
            skipped += 1
            continue
        image = view(travel)
        frame, skipped = Frame(image, number + 1.0, str(travel), skipped), 0
        progress = follower.see(frame, image, model, *model.inspect_objects(image))
        passages += progress.passages
        problems += [progress.problem] * progress.is_new
    passages += follower.finish(will_resume)
    return [(one.finding, float(one.shot.frame.source)) for one in passages if one.finding], problems


def owners(findings, loads, width):
    """For each finding, the index of the load that lies nearest to its box's centre."""
    places = np.array([load.place + 1j * load.lane * width for load in loads])
    boxes = [(finding.regions[0], travel) for finding, travel in findings]
    centres = [travel - box.y - box.height / 2 + 1j * (box.x + box.width / 2) for box, travel in boxes]
    return [int(np.abs(places - centre).argmin()) for centre in centres]


def miscounted(findings, loads, width):
    """How many parts had no finding, and how many findings were too many."""
    counts = Counter(owners(findings, loads, width))
    return len(loads) - len(counts), counts.total() - len(counts)
