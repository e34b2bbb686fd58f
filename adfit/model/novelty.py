"""Distances from new ads to the training ads, in a small embedding of one stream."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from adfit.data.features import StreamFeatures

_COMPONENT_COUNT = 63
_MAX_SAMPLE_SIZE = 500  # ads that determine the components; as many others determine the threshold
_MIN_THRESHOLD_SAMPLE_SIZE = 10  # with fewer, no ad is an outlier
_NO_THRESHOLD = 1e9
_THRESHOLD_QUANTILE = 0.99  # of the distance to the nearest neighbor
_THRESHOLD_MARGIN = 1.3
_MIN_EIGENVALUE = 1e-3
_BATCH_SIZE = 1024  # ads


@dataclass(frozen=True)
class NoveltyDetector:
    """An ad's embedding is its principal component scores, followed by the norm of its residual."""

    mean: Tensor
    scale: float
    components: Tensor
    embeddings: Tensor  # (training ads, components + 1) float16; NaN where an ad lacks the stream
    distance_threshold: float  # an ad with no training ad within it is an outlier

    @classmethod
    def from_features(cls, features: StreamFeatures) -> "NoveltyDetector":
        rows = features.row_indices[features.presence_mask].unique()
        permutation = torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))
        rows = rows[permutation.to(rows.device)]
        sample = features.pooled[rows[::2][:_MAX_SAMPLE_SIZE]].float().cpu()
        holdout = features.pooled[rows[1::2][:_MAX_SAMPLE_SIZE]].float().cpu()

        mean = sample.mean(0)
        centered = sample - mean
        scale = float(centered.square().sum(1).mean().sqrt()) or 1.0
        eigenvalues, eigenvectors = torch.linalg.eigh((centered @ centered.T).double() / scale**2)
        loadings = (eigenvectors / eigenvalues.clamp(min=_MIN_EIGENVALUE).sqrt())[:, -_COMPONENT_COUNT:]
        detector = cls(mean, scale, centered.T @ loadings.float() / scale, torch.empty(0), _NO_THRESHOLD)

        # The holdout's residuals are as large as a new ad's.
        threshold = estimate_distance_threshold(detector._embed_vectors(holdout), detector._embed_vectors(sample))
        return replace(detector, embeddings=detector._embed_features(features).half(), distance_threshold=threshold)

    def find_outliers(self, features: StreamFeatures) -> Tensor:
        """Return the outliers' indices. Most ads have a neighbor in the first batch, and are not compared further."""
        candidates = features.presence_mask.cpu().nonzero()[:, 0]
        embeddings = self._embed_features(features)
        for batch in self.embeddings[~self.embeddings[:, 0].isnan()].split(_MAX_SAMPLE_SIZE):
            candidates = candidates[
                torch.cdist(embeddings[candidates], batch.float()).amin(1) > self.distance_threshold
            ]
        return candidates

    def compute_distances(self, features: StreamFeatures) -> Tensor:
        """Return (ads, training ads) distances, with NaN where either lacks the stream."""
        return torch.cdist(self._embed_features(features), self.embeddings.float())

    def _embed_features(self, features: StreamFeatures) -> Tensor:
        batches = features.row_indices.clamp(min=0).split(_BATCH_SIZE)
        embeddings = torch.cat([self._embed_vectors(features.pooled[rows].float().cpu()) for rows in batches])
        return embeddings.masked_fill(~features.presence_mask.cpu()[:, None], torch.nan)

    def _embed_vectors(self, vectors: Tensor) -> Tensor:
        centered = (vectors - self.mean) / self.scale
        scores = centered @ self.components
        residual_norms = (centered.square().sum(1) - scores.square().sum(1)).clamp(min=0).sqrt()
        return torch.cat([scores, residual_norms[:, None]], dim=1)


def estimate_distance_threshold(embeddings: Tensor, references: Tensor) -> float:
    """Return a distance to the nearest of `references` that ads like those of `embeddings` rarely exceed."""
    if len(embeddings) < _MIN_THRESHOLD_SAMPLE_SIZE:
        return _NO_THRESHOLD
    return _THRESHOLD_MARGIN * float(torch.cdist(embeddings, references).amin(1).quantile(_THRESHOLD_QUANTILE))
