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
from pickglass.training.gate_limits import fit_gate

SETS = {  # the page pools the sets of a family
    "discs": ["pilling/discs/labels.csv"],
    "knits": [f"pilling/{name}/train" for name in ("knit-fixed", "knit-varied")],
    "AITEX": [f"defects/aitex-{number}/train" for number in ("00", "02", "04")],
    "tilda": ["defects/tilda/train"],
    "nuts, fasteners": ["parts/nuts/train", "parts/fasteners/train"],
    "steel": ["parts/steel/train"],
    "shapes": ["parts/shapes/train"],
}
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
DEFOCUS, MOTION = {"defocus", "blur"}, {"motion_blur", "blur"}
FAULTS = {  # name: (the codes that name its cause, how to spoil)
    "0.2x light": ({"dark"}, partial(spoil, fault="dim", strength=0.7)),
    "lens cap": ({"dark"}, partial(spoil, fault="cap")),
    "veil of glare": ({"glare"}, partial(spoil, fault="glare", strength=0.2)),
    "gross glare": ({"glare"}, partial(spoil, fault="glare")),
    **{f"defocus {px} px": (DEFOCUS, partial(spoil, fault="defocus", strength=px / 12)) for px in (2, 3, 5, 8, 12)},
    "defocus 8 px, noisy": (DEFOCUS, partial(spoil, fault="defocus", strength=8 / 12, noise=6)),
    "defocus 8 px, over 40%": (DEFOCUS, partial(spoil, fault="defocus", strength=8 / 12, share=0.4)),
    **{f"motion {px} px": (MOTION, partial(spoil, fault="motion", strength=px / 40)) for px in (6, 10, 20, 40)},
    "empty stage": ({"no_cloth", "no_part"}, partial(spoil, fault="no-cloth")),
}


def spread(samples, most):
    return [samples[i] for i in np.linspace(0, len(samples) - 1, min(most, len(samples))).round().astype(int)]


def findings(model, samples):
    """{change: {sample: finding}} with the gate open, so that any limits can be tried on the readings."""
    model = replace(model, card=structs.replace(model.card, gate=gate.GateLimits()))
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


def tally(found, checks, counts):
    """Adds a set's pictures to `counts`, which holds a list of their results under (measure, change)."""
    clean = found["as taken"]
    groups = sorted({sample.group for sample in clean})
    fold = {group: number % 10 for number, group in enumerate(groups)}
    limits = [fit_gate([f.health for s, f in clean.items() if fold[s.group] != n], checks) for n in range(10)]

    def refusal_code(name, sample):
        finding = found[name][sample]
        if reason := gate.refusal(finding.health, limits[fold[sample.group]], lambda: finding.health.get("streaks", 0)):
            return reason.code
        return finding.code if finding.verdict == "invalid" else None

    for name in HARMLESS:
        counts["refused", name] += [bool(refusal_code(name, sample)) for sample in clean]
    rng, healths = np.random.default_rng(0), [[found[name][s].health for name in HARMLESS] for s in clean]
    for _ in range(40):
        order = rng.permutation(len(healths))
        learnt = fit_gate([healths[i][0] for i in order[:5]], checks)
        counts["refused", "taught on 5"] += [bool(gate.refusal(h, learnt)) for i in order[5:] for h in healths[i]]

    for name, (causes, _) in FAULTS.items():
        for sample, after in found[name].items():
            code, before = refusal_code(name, sample), clean[sample]
            passed = not code and after.verdict == "pass"
            changed = (after.grade or 0) > (before.grade or 0) or after.label != before.label
            counts["refused", name].append(bool(code))
            counts["named", name].append(code in causes)
            counts["changed", "spoilt"].append(passed and changed)
            counts["freed", "spoilt"].append(passed and before.verdict == "fail")

    for name, (first, second) in MOVES.items():
        pairs = [(found[first][s], after) for s, after in found.get(second, {}).items()]
        counts["move", name] += [abs(a.score - b.score) for a, b in pairs if a.grade and b.grade]


def sources(scratch):
    for family, names in SETS.items():
        for name in names:
            if path := data_set(name):
                yield family, name.split("/")[0], path
    for name, fabric in FABRICS.items():
        knits = ((1 + seed % 5, draw_knit(seed, 1 + seed % 5, fabric, varied_light(seed))) for seed in range(40))
        yield "simulated fabrics", "pilling", write_knits(scratch / name, knits)


def report(families):
    def out_of(flags):
        return f"{sum(flags)} of {len(flags)}"

    header("good pictures refused", *HARMLESS, "taught on 5")
    for family, counts in families.items():
        few = f"{np.mean(counts['refused', 'taught on 5']):.1%}"
        row(family, *(out_of(counts["refused", name]) for name in HARMLESS), few)

    header("% refused (% for the right cause)", *families)
    for name in FAULTS:
        shares = ([100 * np.mean(counts[what, name]) for what in ("refused", "named")] for counts in families.values())
        row(name, *(f"{refused:.0f} ({named:.0f})" for refused, named in shares))

    header("spoilt pictures that passed", "with a better grade or another label", "after failing when clean")
    for family, counts in families.items():
        row(family, out_of(counts["changed", "spoilt"]), out_of(counts["freed", "spoilt"]))

    header("pilling scores within 0.25 (largest move)", *MOVES)
    for family, counts in families.items():
        moves = [np.array(counts["move", name]) for name in MOVES]
        if all(map(len, moves)):
            row(family, *(f"{np.mean(moved <= 0.25):.1%} ({moved.max():.2f})" for moved in moves))


def main():
    families = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as scratch:
        for family, task, path in sources(Path(scratch)):
            dataset = read_dataset(path, TASKS[task].labels)
            model = teach(task, dataset).model
            tally(findings(model, dataset.samples), model.judge.checks, families[family])
    report(families)
