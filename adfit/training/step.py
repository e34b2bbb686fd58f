"""One training step: the loss, its gradient and the parameter update."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from adfeat.encoders.device import Runtime
from adfit.model.network import Network

_SGD_OPTIONS: dict[str, Any] = {"momentum": 0.9, "dampening": 0.0, "weight_decay": 0.0, "nesterov": False}
_ADAMW_OPTIONS: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.1, "amsgrad": False}
_MAX_GRADIENT_NORM = 1.0  # without clipping, the paper's learning rate diverges on small tables
_MIN_TOTAL_WEIGHT = 1e-6


class TrainingBatch(NamedTuple):
    values: Mapping[str, Tensor]
    presence_mask: Tensor
    labels: Tensor  # standardized
    sample_weights: Tensor  # zero for a missing label


class TrainingStep:
    """Applies SGD with momentum for the paper's recipe, and otherwise AdamW.

    It calls torch.optim's functions, because its classes import torch._dynamo, which takes 1.5 s. That makes a whole
    `adfit train` on two cores 20% faster for 160 ads, and about 15% for 500.
    """

    def __init__(self, network: Network, use_sgd: bool, runtime: Runtime) -> None:
        self._network = network
        self._use_sgd = use_sgd
        self._runtime = runtime
        self._parameters = list(network.parameters())
        self._states = [  # the first moment, the second moment and the step count
            (torch.zeros_like(parameter), torch.zeros_like(parameter), parameter.new_zeros(()))
            for parameter in self._parameters
        ]

    def compute_loss(self, batch: TrainingBatch) -> Tensor:
        """Return the weighted sum of squared errors."""
        with self._runtime.autocast():
            scores = self._network(batch.values, batch.presence_mask).scores
        return (batch.sample_weights * (scores - batch.labels).square()).sum()

    def update_parameters(self, batch: TrainingBatch, learning_rate: float) -> None:
        self._network.zero_grad()
        (self.compute_loss(batch) / batch.sample_weights.sum().clamp(min=_MIN_TOTAL_WEIGHT)).backward()
        entries = [
            (parameter, parameter.grad, *state)
            for parameter, state in zip(self._parameters, self._states)
            if parameter.grad is not None
        ]
        parameters, gradients, first_moments, second_moments, step_counts = map(list, zip(*entries))
        options: dict[str, Any] = {"lr": learning_rate, "maximize": False, "fused": True}
        with torch.no_grad():
            if self._use_sgd:
                torch.nn.utils.clip_grad_norm_(parameters, _MAX_GRADIENT_NORM)
                sgd(parameters, gradients, first_moments, **(options | _SGD_OPTIONS))
            else:
                adamw(
                    parameters, gradients, first_moments, second_moments, [], step_counts, **(options | _ADAMW_OPTIONS)
                )
