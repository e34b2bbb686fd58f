"""The training ads as a reference for new ones: percentiles, outliers and nearest neighbors."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from adfeat.modalities import get_modality
from adfit.data.features import AdFeatures
from adfit.model.novelty import NoveltyDetector

MIN_CATEGORY_SIZE = 10
_NEIGHBOR_COUNT = 3


@dataclass(frozen=True)
class ReferenceSet:
    """In an exported model there are no ids, and the rows are quantiles: of a category or, under "", of all ads."""

    ids: list[str]
    categories: list[str]
    labels: Tensor  # (training ads, targets); NaN where there is none
    novelty_detectors: dict[str, NoveltyDetector]  # by stream

    @property
    def is_summary(self) -> bool:
        return not self.ids

    def compute_percentiles(self, scores: np.ndarray) -> np.ndarray:
        """Return the percentage of the training labels that are below each of the (ads, targets) `scores`."""
        labels = self.labels.numpy()
        if self.is_summary:
            labels = labels[np.array(self.categories, object) == ""]
        return _rank_scores(scores, labels, min_label_count=1)

    def compute_category_percentiles(self, scores: np.ndarray, categories: np.ndarray) -> np.ndarray:
        """Return the percentiles within each ad's category, or NaN if that has too few labels."""
        reference_categories = np.array(self.categories, object)
        percentiles = np.full(scores.shape, np.nan)
        for category in set(categories) - {""}:
            row_mask = categories == category
            labels = self.labels.numpy()[reference_categories == category]
            percentiles[row_mask] = _rank_scores(scores[row_mask], labels, MIN_CATEGORY_SIZE)
        return percentiles

    def find_outlier_modalities(self, ads: AdFeatures) -> list[list[str]]:
        """Return, for each ad, the modalities in which it is unlike every training ad."""
        modalities: list[list[str]] = [[] for _ in range(len(ads))]
        for stream, detector in self.novelty_detectors.items():
            if stream in ads.streams:
                for row_index in detector.find_outliers(ads.streams[stream]).tolist():
                    modalities[row_index].append(get_modality(stream))
        return [list(dict.fromkeys(names)) for names in modalities]

    def find_nearest_neighbors(self, ad: AdFeatures) -> list[int]:
        """Return the training ads nearest to one `ad`, except itself. A missing stream has the mean distance."""
        if self.is_summary:
            return []
        squared_distances = []
        for stream, detector in self.novelty_detectors.items():
            if stream in ad.streams and ad.streams[stream].presence_mask[0]:
                values = detector.compute_distances(ad.streams[stream])[0].square()
                squared_distances.append(values.nan_to_num(float(values.nanmean())))
        if not squared_distances:
            return []
        nearest = torch.stack(squared_distances).mean(0).argsort()[: _NEIGHBOR_COUNT + 1].tolist()
        return [index for index in nearest if self.ids[index] != ad.ids[0]][:_NEIGHBOR_COUNT]


def _rank_scores(scores: np.ndarray, labels: np.ndarray, min_label_count: int) -> np.ndarray:
    """Return mid-rank percentiles: a label that equals the score counts half."""
    percentiles = np.full(scores.shape, np.nan)
    for target_index, column in enumerate(labels.T):
        sorted_labels = np.sort(column[~np.isnan(column)])
        if len(sorted_labels) >= min_label_count:
            below_count = sorted_labels.searchsorted(scores[:, target_index], "left")
            not_above_count = sorted_labels.searchsorted(scores[:, target_index], "right")
            percentiles[:, target_index] = 50 * (below_count + not_above_count) / len(sorted_labels)
    return percentiles
