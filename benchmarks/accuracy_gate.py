"""The picture gate through trained models: good pictures refused, spoilt ones let through, and causes named.

Only training halves are used. A picture is gated by limits that were learnt without its specimen.
"""

import tempfile
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from msgspec import structs

from benchmarks.harness import data_set, header, row
from pickglass.inspection import gate
from pickglass.inspection.streaks import streakiness
from pickglass.simulation.faults import spoil
from pickglass.simulation.knit import FABRICS, draw_knit, varied_light, write_knits
from pickglass.tasks import TASKS
from pickglass.tasks.teaching import teach
from pickglass.training.data.datasets import read_dataset

SETS = [
    "pilling/discs/labels.csv",
    *(f"pilling/{name}/train" for name in ("knit-fixed", "knit-varied")),
    *(f"defects/{name}/train" for name in ("aitex-00", "aitex-02", "aitex-04", "tilda")),
    *(f"parts/{name}/train" for name in ("nuts", "fasteners", "steel", "shapes")),
]
MOST_GOOD, MOST_SPOILT = 400, 20  # pictures of a set


def turned(image, angle):
    """The whole picture turned, on a canvas of the same size whose corners mirror it."""
    height, width = image.shape[:2]
    turn = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), angle, 1)
    return cv2.warpAffine(image, turn, (width, height), borderMode=cv2.BORDER_REFLECT)


def on_paper(image, angle, paper):
    """The picture turned on a sheet that holds all of it, so that the same cloth is graded at every angle."""
    height, width = image.shape[:2]
    side = int(1.1 * np.hypot(width, height))
    turn = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), angle, 1)
    turn[:, 2] += (side - width) // 2, (side - height) // 2
    return cv2.warpAffine(image, turn, (side, side), borderValue=paper)


HARMLESS = {
    "as taken": lambda image, angle: image,
    "0.7x": lambda image, angle: cv2.convertScaleAbs(image, alpha=0.7),
    "1.2x": lambda image, angle: cv2.convertScaleAbs(image, alpha=1.2),
    "90 degrees": lambda image, angle: np.rot90(image),
    "any angle": turned,
}
MOVES = {name: ("as taken", name) for name in ("0.7x", "1.2x", "90 degrees")} | {
    "any angle": ("on paper", "turned on paper")
}
FAULTS = {  # name: (the cause, how to spoil)
    "0.2x light": ("dark", partial(spoil, fault="dim", strength=0.7)),
    "cap": ("dark", partial(spoil, fault="cap")),
    "veil": ("glare", partial(spoil, fault="glare", strength=0.2)),
    "glare": ("glare", partial(spoil, fault="glare")),
    **{f"defocus {px}": ("defocus", partial(spoil, fault="defocus", strength=px / 12)) for px in (2, 3, 5, 8, 12)},
    "defocus 8, noisy": ("defocus", partial(spoil, fault="defocus", strength=8 / 12, noise=6)),
    "defocus 8, 0.4 of it": ("defocus", partial(spoil, fault="defocus", strength=8 / 12, share=0.4)),
    **{f"motion {px}": ("motion blur", partial(spoil, fault="motion", strength=px / 40)) for px in (6, 10, 20, 40)},
    "no cloth": ("no cloth", partial(spoil, fault="no-cloth")),
}


def spread(samples, most):
    return [samples[i] for i in np.linspace(0, len(samples) - 1, min(most, len(samples))).round().astype(int)]


def findings(model, samples):
    """{change: {sample: finding}} with the gate open, so that any limits can be tried on the readings."""
    model = replace(model, card=structs.replace(model.card, gate=gate.Limits()))
    found = defaultdict(dict)
    good = spread(samples, MOST_GOOD)
    spoilt = set(spread(good, MOST_SPOILT))
    for number, sample in enumerate(good):
        image, angle = sample.read(), (20 + 47 * number) % 360
        for name, change in HARMLESS.items():
            found[name][sample] = model.inspect(change(image, angle))
        for name, (_, change) in FAULTS.items() if sample in spoilt else ():
            picture = change(image, seed=number, angle=angle)
            found[name][sample] = finding = model.inspect(picture)
            finding.health["streaks"] = streakiness(picture, model.judge.judge(picture, None).region)
        if model.task == "pilling" and number % (1 + len(good) // 100) == 0:
            has_paper = model.judge.judge(image, None).region is not None
            paper = cv2.mean(image[:20, :20]) if has_paper else (235,) * 3 if image.mean() < 140 else (30,) * 3
            for name, turn in ("on paper", 0), ("turned on paper", angle):
                found[name][sample] = model.inspect(on_paper(image, turn, paper))
    return dict(found)


def score(found, checks):
    """A set's row of each table."""
    clean = found["as taken"]
    groups = sorted({sample.group for sample in clean})
    fold = {group: number % 10 for number, group in enumerate(groups)}
    limits = [gate.learn([f.health for s, f in clean.items() if fold[s.group] != n], checks) for n in range(10)]

    def reason(name, sample):
        finding = found[name][sample]
        own = finding.reason if finding.verdict == "invalid" else None
        return gate.refusal(finding.health, limits[fold[sample.group]], lambda: finding.health.get("streaks", 0)) or own

    good = [f"{sum(bool(reason(name, s)) for s in clean)}/{len(clean)}" for name in HARMLESS]
    rng, healths = np.random.default_rng(0), [[found[name][s].health for name in HARMLESS] for s in clean]
    few = []
    for _ in range(40):
        order = rng.permutation(len(healths))
        learnt = gate.learn([healths[i][0] for i in order[:5]], checks)
        few += [bool(gate.refusal(health, learnt)) for i in order[5:] for health in healths[i]]
    good.append(f"{np.mean(few):.1%}")

    caught, flattered = [], []
    for name, (cause, _) in FAULTS.items():
        reasons = {sample: reason(name, sample) for sample in found[name]}
        named = [text.startswith(cause) for text in reasons.values() if text]
        caught.append(f"{100 * len(named) / len(reasons):.0f} ({100 * sum(named) / len(reasons):.0f})")
        passed = [(clean[s], found[name][s]) for s in reasons if not reasons[s] and found[name][s].verdict == "pass"]
        better = sum(
            (after.grade or 0) > (before.grade or 0) or after.label != before.label for before, after in passed
        )
        freed = sum(before.verdict == "fail" for before, _ in passed)
        flattered.append(f"{better} ({freed})" if better or freed else "")

    moves = []
    for first, second in MOVES.values():
        pairs = [(found[first][s], after) for s, after in found.get(second, {}).items()]
        pairs = [(before, after) for before, after in pairs if before.grade and after.grade]
        moved = np.array([abs(before.score - after.score) for before, after in pairs])
        moves += [f"{moved.max():.2f}, {np.mean(moved <= 0.25):.0%}"] if pairs else []
    return good, caught, flattered, moves


def sources(scratch):
    for name in SETS:
        if path := data_set(name):
            yield name.split("/")[1], name.split("/")[0], path
    for name, fabric in FABRICS.items():
        knits = ((1 + seed % 5, draw_knit(seed, 1 + seed % 5, fabric, varied_light(seed))) for seed in range(40))
        yield f"simulated {name}", "pilling", write_knits(scratch / name, knits)


def report(scores):
    tables = [
        ("good pictures refused", [*HARMLESS, "taught on 5"]),
        ("% refused (naming the right cause first)", FAULTS),
        ("passed with a better grade or another label (failed when clean)", FAULTS),
        ("largest move of the grade, share within 0.25", MOVES),
    ]
    for number, (title, columns) in enumerate(tables):
        header(title, *columns)
        for name, rows in scores.items():
            if any(rows[number]):
                row(name, *rows[number])


def main():
    scores = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name, task, path in sources(Path(scratch)):
            dataset = read_dataset(path, TASKS[task].labels)
            model = teach(task, dataset).model
            scores[name] = score(findings(model, dataset.samples), model.judge.checks)
    report(scores)
