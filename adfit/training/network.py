"""Initializing and training the network."""

import copy
import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from adfeat.encoders.device import Runtime
from adfeat.encoders.networks.soundnet import load_tail_weights
from adfeat.errors import ModelError
from adfeat.progress import Progress
from adfit.data.features import Inputs, StreamFeatures, take_inputs
from adfit.data.splits import Split
from adfit.model.layers import SequenceBranch, VectorBranch
from adfit.model.network import Network, NetworkConfig
from adfit.training.schedule import Schedule
from adfit.training.step import TrainingBatch, TrainingStep

_MODALITY_DROPOUT = 0.1  # so that the score degrades gradually when a modality is missing
_AUDIO_CROP_FRACTION = 1 / 3  # the tail is most of the arithmetic
_VALIDATION_BATCH_SIZE = 128


def create_network(
    train_inputs: Inputs, target_count: int, weight_files: Mapping[str, bytes], disabled_attention: str | None = None
) -> Network:
    """Return an untrained network. An audio stream's tail starts from its entry in `weight_files`, if it has one."""
    shapes = {stream: list(features.values.shape[1:]) for stream, features in train_inputs.items()}
    tail_states = {stream: state for stream, content in weight_files.items() if (state := load_tail_weights(content))}
    kernel_sizes = {stream: state["conv.weight"].shape[-1] for stream, state in tail_states.items()}
    network = Network(NetworkConfig(shapes, target_count, kernel_sizes, disabled_attention))
    for stream, features in train_inputs.items():
        branch = network.branches[stream]
        if isinstance(branch, VectorBranch) and features.presence_mask.any():
            rows = features.row_indices[features.presence_mask]
            branch.mean.copy_(features.values[rows].mean(0, dtype=torch.float32))
        if isinstance(branch, SequenceBranch) and stream in tail_states:
            branch.tail.load_state_dict(tail_states[stream])
    return network


class NetworkTrainer:
    def __init__(
        self,
        network: Network,
        inputs: Inputs,
        labels: Tensor,
        sample_weights: Tensor,
        split: Split,
        schedule: Schedule,
        runtime: Runtime,
        seed: int,
    ) -> None:
        """`labels` are standardized, and `sample_weights` are zero where a label is missing."""
        self._network = network.to(runtime.device)
        self._inputs = inputs
        self._labels = labels
        self._sample_weights = sample_weights
        self._schedule = schedule
        self._step = TrainingStep(network, schedule.is_paper, runtime)
        self._rng = np.random.default_rng(seed)
        self._train_rows = torch.from_numpy(split.train).to(runtime.device)
        self._valid_rows = torch.from_numpy(split.valid).to(runtime.device)
        self._presence_mask = network.get_presence_mask(inputs)
        self._imputed_inputs = {
            stream: self._impute_missing_rows(features)
            for stream, features in inputs.items()
            if features.presence_mask[self._train_rows].any()
        }

    def train_network(self, progress: Progress) -> Network:
        """Return the network in evaluation mode, with the weights of the epoch with the lowest validation loss."""
        best_state = None
        best_loss = math.inf
        best_epoch = 0
        for epoch in range(self._schedule.epoch_count):
            self._run_epoch(epoch)
            loss = self._compute_validation_loss()
            progress.advance()
            if loss <= best_loss:
                best_state = copy.deepcopy(self._network.state_dict())
                best_loss = loss
                best_epoch = epoch
            elif self._schedule.should_stop(epoch, best_epoch):
                progress.advance(self._schedule.epoch_count - 1 - epoch)
                break
        if best_state is None:
            raise ModelError("training diverged. Try --recipe linear, or another --seed.")
        self._network.load_state_dict(best_state)
        return self._network.eval()

    def _run_epoch(self, epoch: int) -> None:
        self._network.train()
        uses_augmentation = not self._schedule.is_paper
        shuffled_rows = self._train_rows[self._rng.permutation(len(self._train_rows))]
        presence_mask = self._apply_modality_dropout() if uses_augmentation else self._presence_mask
        batch_count = math.ceil(len(shuffled_rows) / self._schedule.batch_size)
        for batch_index, rows in enumerate(shuffled_rows.tensor_split(batch_count)):
            batch = self._gather_batch(self._imputed_inputs, presence_mask, rows)
            if uses_augmentation:
                batch = batch._replace(values=self._crop_audio_randomly(batch.values))
            self._step.update_parameters(batch, self._schedule.get_learning_rate(epoch, batch_index, batch_count))

    def _compute_validation_loss(self) -> float:
        self._network.eval()
        with torch.no_grad():
            return sum(
                float(self._step.compute_loss(self._gather_batch(self._inputs, self._presence_mask, rows)))
                for rows in self._valid_rows.split(_VALIDATION_BATCH_SIZE)
            )

    def _gather_batch(self, inputs: Inputs, presence_mask: Tensor, rows: Tensor) -> TrainingBatch:
        values = self._network.gather_values(take_inputs(inputs, rows))
        return TrainingBatch(values, presence_mask[rows], self._labels[rows], self._sample_weights[rows])

    def _impute_missing_rows(self, features: StreamFeatures) -> StreamFeatures:
        """Give each ad that lacks the stream a random training ad's values, so that batch norm sees only real ones."""
        donors = features.row_indices[self._train_rows][features.presence_mask[self._train_rows]]
        sampled_donors = donors[self._rng.integers(len(donors), size=len(features))]
        return replace(features, row_indices=torch.where(features.presence_mask, features.row_indices, sampled_donors))

    def _apply_modality_dropout(self) -> Tensor:
        """Return a presence mask with random modalities removed. An ad never loses all of them."""
        keep_mask = torch.from_numpy(self._rng.random(self._presence_mask.shape) > _MODALITY_DROPOUT)
        presence_mask = self._presence_mask & keep_mask.to(self._presence_mask.device)
        return torch.where(presence_mask.any(1, keepdim=True), presence_mask, self._presence_mask)

    def _crop_audio_randomly(self, values: Mapping[str, Tensor]) -> dict[str, Tensor]:
        cropped_values = dict(values)
        for stream, sequences in values.items():
            if isinstance(self._network.branches[stream], SequenceBranch):
                length = math.ceil(sequences.shape[-1] * _AUDIO_CROP_FRACTION)
                start = int(self._rng.integers(sequences.shape[-1] - length + 1))
                cropped_values[stream] = sequences.narrow(-1, start, length)
        return cropped_values
