"""From ads to scores: a weighted sum of the network's and the Gaussian process's predictions."""

from dataclasses import dataclass

import numpy as np
import torch

from adfeat.modalities import get_modality
from adfit.data.columns import ColumnEncoder, encode_inputs, group_inputs_by_modality
from adfit.data.features import AdFeatures, Inputs
from adfit.data.scale import TargetScale
from adfit.model.gaussian_process import GaussianProcessHead
from adfit.model.network import Network, run_networks
from adfit.model.predictive_mean import PredictiveMean

_CPU = torch.device("cpu")


@dataclass(frozen=True)
class Predictor:
    """Each array has one value for each target. A prediction is under the link, and a score in the labels' units."""

    targets: list[str]
    streams: list[str]
    columns: list[ColumnEncoder]
    target_mean: np.ndarray  # under the link
    target_std: np.ndarray
    scales: list[TargetScale]
    predictive_means: list[PredictiveMean]
    networks: list[Network]  # none, one, or one for each target
    gaussian_process: GaussianProcessHead | None
    network_weight: np.ndarray
    device: torch.device = _CPU

    @property
    def modalities(self) -> list[str]:
        """The modalities of `streams`."""
        return list(dict.fromkeys(map(get_modality, self.streams)))

    @property
    def input_names(self) -> list[str]:
        return self.modalities + [column.name for column in self.columns]

    def get_inputs_by_modality(self) -> dict[str, list[str]]:
        return group_inputs_by_modality(self.streams, {column.name: column.modality for column in self.columns})

    def get_missing_mask(self, ads: AdFeatures) -> np.ndarray:
        """Return (ads, inputs): true for an absent modality, a blank, or a category that training did not see."""
        valid_masks = [ads.get_presence_mask(modality) for modality in self.modalities]
        valid_masks += [column.get_valid_mask(column.get_values(ads)) for column in self.columns]
        return ~np.stack(valid_masks, axis=1)

    def predict_scores(self, ads: AdFeatures) -> np.ndarray:
        """Return (ads, targets) scores in the labels' units."""
        return self.convert_to_scores(self.compute_predictions(ads))

    def compute_predictions(self, ads: AdFeatures) -> np.ndarray:
        """Return (ads, targets) predictions under the link."""
        inputs = self._encode_inputs(ads)
        scores = np.zeros((len(ads), len(self.targets)))
        if inputs and self.gaussian_process and (self.network_weight < 1).any():
            scores += (1 - self.network_weight) * self.gaussian_process.predict_scores(inputs).cpu().numpy()
        if inputs and self.network_weight.any():
            has_input = ~self.get_missing_mask(ads).all(axis=1, keepdims=True)  # an ad with none gets the mean
            scores += self.network_weight * has_input * run_networks(self.networks, inputs)[0]
        return self.target_mean + self.target_std * scores

    def convert_to_scores(self, predictions: np.ndarray) -> np.ndarray:
        """Return the mean of each predictive distribution, in the labels' units."""
        columns = zip(self.predictive_means, self.scales, predictions.T)
        return np.stack([mean.compute_scores(scale, column) for mean, scale, column in columns], axis=1)

    def convert_to_centers(self, predictions: np.ndarray) -> np.ndarray:
        """Return the center of each predictive distribution under the link: the prediction, within the bounds."""
        columns = zip(self.scales, predictions.T)
        return np.stack([scale.apply_link(scale.soft_clip(scale.invert_link(column))) for scale, column in columns], 1)

    def convert_to_labels(self, values: np.ndarray) -> np.ndarray:
        """Map (ads, targets) `values` under the link to the labels' units and bounds."""
        return np.stack([scale.convert_to_labels(column) for scale, column in zip(self.scales, values.T)], axis=1)

    def compute_attention(self, ads: AdFeatures) -> tuple[np.ndarray, dict[str, np.ndarray]] | None:
        """Return α (ads, frames) and β by modality, averaged over the networks, or None if there is no network."""
        if not self.networks or not (inputs := self._encode_inputs(ads)):
            return None
        _, alpha, beta = run_networks(self.networks, inputs)
        return alpha, dict(zip(self.networks[0].modalities, beta.T))

    def _encode_inputs(self, ads: AdFeatures) -> Inputs:
        return encode_inputs(ads, self.streams, self.columns, self.device) if len(ads) else {}
