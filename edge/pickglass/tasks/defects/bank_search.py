"""The filter bank's search of a frame: it scores each window against the normal model, and outlines what fails."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from pickglass.inspection.anomaly.false_alarms import log_test_count
from pickglass.io.pictures import Image
from pickglass.kernels.defects import scores
from pickglass.spare_cores import Job, run_all
from pickglass.tasks.defects import decision
from pickglass.tasks.defects.decision import ScoredBox, ScoredLabel, Scorer
from pickglass.tasks.defects.drawing import heat_of
from pickglass.tasks.defects.features import filter_window, window_features
from pickglass.tasks.defects.normal_model import NormalModel
from pickglass.tasks.defects.regions import find_anomalies
from pickglass.tasks.defects.settings import DefectSettings
from pickglass.tasks.defects.view import View
from pickglass.vision.boxes import Box

MAX_ANOMALIES_PER_WINDOW = 8
MAX_PLACES = 100  # beyond this many, each window gives only its worst


@dataclass(frozen=True)
class BankSearch:
    """The detector for weave and other even texture."""

    settings: DefectSettings
    normal: NormalModel
    scorer: Scorer

    def places(
        self, view: View, windows: Sequence[Box], other_jobs: Sequence[Job] = ()
    ) -> tuple[list[ScoredBox], float]:
        """What `_judge_window` finds in those of the view's windows, and their largest `relative_distance`.

        It runs the `other_jobs` too, so that idle cores can share them with the windows of a large frame.
        """
        if not windows:
            run_all(other_jobs, 0)
            return [], 0.0
        log_tests = log_test_count(view.taught_windows, self.settings.window_area)
        # A check or a print may be larger than a cut window, and then the learned detector tells the article.
        signed = view.signed_windows(are_cut_ones_too=self.settings.bank_is_main)
        found: list[list[ScoredBox]] = [[] for _ in windows]
        distances = [0.0] * len(windows)

        def judge(number: int, box: Box) -> None:
            most = MAX_ANOMALIES_PER_WINDOW if sum(map(len, found[:number])) < MAX_PLACES else 1
            found[number], distances[number] = self._judge_window(view.image, box, log_tests, most, box in signed)

        jobs = [partial(judge, number, box) for number, box in enumerate(windows)]
        run_all([*other_jobs, *jobs], sum(box.width * box.height for box in windows))
        places: list[ScoredBox] = []
        for own in found:  # a window that began before the last had ended may have found too many
            places += own if len(places) < MAX_PLACES else own[:1]
        return places, max(distances)

    def add_heat(self, view: View, windows: Sequence[Box], heat: Image) -> None:
        """Raises the heat map to the filter bank's."""
        settings, config = self.settings, self.settings.config
        if not windows:
            return
        log_tests = log_test_count(view.taught_windows, settings.window_area)
        z_limit = settings.tail.value_at(self.scorer.failing_neg_log_p(log_tests, settings.bank_share))
        for box in windows:
            responses = filter_window(box.of(view.image), config.max_shift, config.colour)
            features = window_features(responses, config.max_shift)
            np.maximum(box.of(heat), heat_of(responses, features, self.normal, z_limit, box), out=box.of(heat))
            del responses  # or the next window would need an arena of its own

    def _judge_window(
        self, image: Image, window: Box, log_tests: float, most: int, is_signed: bool
    ) -> tuple[list[ScoredBox], float]:
        """Its worst place, even if that passes, then others that fail, `most` in all; and its `relative_distance`."""
        settings, config, scorer, limit = self.settings, self.settings.config, self.scorer, self.scorer.labels.limit

        def neg_log_p(z_score: float) -> float:
            return settings.tail.neg_log_p(z_score) + math.log(settings.bank_share)

        def fails(z_score: float) -> bool:
            return scorer.score(neg_log_p(z_score), log_tests).score > limit

        responses = filter_window(window.of(image), config.max_shift, config.colour)
        features = window_features(responses, config.max_shift)
        distances = self.normal.distances(features.signature)
        distance = decision.relative_distance(distances, window.width * window.height, settings) * is_signed
        by_article = decision.score_article(distance, scorer.labels)
        z_score = scores.top_mean(self.normal.z_scores(features.peaks, features.spreads))
        by_z_score = scorer.score(neg_log_p(z_score), log_tests)
        is_main = settings.bank_is_main
        if not (is_main and scorer.network) and by_z_score.score <= limit:
            return [ScoredBox(max(by_z_score, by_article), window)], distance
        anomalies = find_anomalies(responses, features, self.normal, window, fails)
        first = next(anomalies)
        # A large defect changes the signature too, but it should get its own box and not the whole window.
        all_over = by_article.score > 0 and not (first.is_isolated and by_z_score.score > limit)
        found = [first] if all_over or by_z_score.score <= limit else [first, *islice(anomalies, most - 1)]
        places = [scorer.place(image, window, each, neg_log_p(each.z_score), log_tests, is_main) for each in found]
        top = places[0].scored
        scored = ScoredLabel(max(top.score, by_article.score), top.label)
        places[0] = ScoredBox(scored, window) if all_over else places[0]._replace(scored=scored)
        return places, distance
