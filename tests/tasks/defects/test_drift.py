from dataclasses import replace
from pathlib import Path

import pytest
from msgspec import structs

from benchmarks.accuracy_drift import DRIFTS, seen
from pickglass.simulation import weave
from pickglass.simulation.faults import spoil
from pickglass.tasks.defects.fit.folds import limit_folds
from pickglass.tasks.defects.fit.vetting import why_no_cloth
from pickglass.tasks.retraining import OldModel, differences, sees_less
from pickglass.tasks.teaching import teach
from pickglass.training.records import Sample
from tests.tasks.defects.cloths import dataset_of, dyed, tiles


@pytest.mark.parametrize("drift", ["all of those", "speed 2x"])
def test_drifted_cloth_passes_and_a_hole_in_it_fails(model, rng, drift):
    cloths = tiles(rng, 6, 544)
    assert sum(model.inspect(seen(cloth, 256, rng, **DRIFTS[drift])).verdict != "pass" for cloth in cloths) <= 1
    holed = [weave.plant(rng, cloth, "hole", 1.2, (272, 272))[0] for cloth in cloths]
    assert all(model.inspect(seen(cloth, 256, rng, **DRIFTS[drift])).verdict == "fail" for cloth in holed)


def test_no_cloth_is_told_from_one_picture(rng):
    cloth = weave.cloth(rng)
    assert [why_no_cloth(spoil(cloth, "no-cloth", noise=noise)) for noise in (0, 2, 5)] == ["no cloth"] * 3
    assert why_no_cloth(spoil(cloth, "cap")) == "too dark"
    assert why_no_cloth(cloth) is why_no_cloth(spoil(cloth, "no-cloth", share=0.5)) is None


@pytest.mark.slow
def test_with_one_speed_another_weft_fails_and_a_slight_shade_passes(tmp_path, rng):
    model = teach("defects", dataset_of(tmp_path, {"good": list(map(dyed, tiles(rng, 24)))}), speed_range=1).model
    finding = model.inspect(dyed(weave.cloth(rng, article=replace(weave.PLAIN, pick_px=1.25 * weave.PLAIN.pick_px))))
    assert (finding.verdict, finding.measures["unlikeness"] > 1) == ("fail", True)
    assert sum(model.inspect(dyed(tile, (1.23, 0.9, 0.68))).verdict != "pass" for tile in tiles(rng, 8)) <= 1
    assert model.inspect(dyed(weave.cloth(rng), (0.95, 0.9, 0.7))).verdict == "fail"


@pytest.mark.parametrize(("rolls", "are_whole"), [(2, False), (4, False), (5, True)])
def test_the_folds_for_the_limit_keep_only_many_rolls_whole(rolls, are_whole):
    good = [Sample(Path(str(row)), "good", f"roll {row % rolls}") for row in range(40)]
    folds = limit_folds(good, 5, 0, bool)
    assert sorted(row for _, held in folds for row in held) == list(range(40))
    assert all(len({good[row].group for row in train}) == rolls - are_whole for train, _ in folds)


def test_a_model_that_needs_larger_defects_is_said_to_see_less(model):
    def blunted(kinds):
        trials = [structs.replace(own, scores=(0, 0, *own.scores[:-2])) for own in card.sensitivity[:kinds]]
        return structs.replace(card, sensitivity=(*trials, *card.sensitivity[kinds:]))

    card, old = model.card, OldModel("old.npz", model.card, b"")
    assert "sees clearly less than old.npz" in differences(old, blunted(len(card.sensitivity)))[-1]
    assert differences(old, blunted(2)) == ["The pass rule is that of old.npz."]
    assert not sees_less(card, structs.replace(card, labels=structs.replace(card.labels, limit=5)))
