"""From the tokens' hidden states to one vector, as sentence-transformers' Pooling, Dense and Normalize compute it."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

from adfeat.encoders.device import Runtime
from adfeat.encoders.text.config import DenseConfig, NormalizeConfig
from adfeat.errors import EncoderError


def pool_tokens(hidden_states: Tensor, attention_mask: Tensor, modes: Sequence[str], skipped_count: int = 0) -> Tensor:
    """Pool right-padded (batch, tokens, width) states, except the first `skipped_count`, to (batch, modes × width)."""
    states = hidden_states.float()
    positions = torch.arange(1, states.shape[1] + 1, device=states.device)
    token_counts = attention_mask.sum(1)
    first_indices = (token_counts - 1).clamp(max=skipped_count)  # at least one token is pooled
    mask = attention_mask[:, : len(positions)] & (positions > first_indices[:, None])
    row_indices = torch.arange(len(states), device=states.device)
    pool_by_mode = {
        "cls": lambda: states[row_indices, first_indices],
        "lasttoken": lambda: states[row_indices, token_counts - 1],
        "max": lambda: states.masked_fill(~mask[..., None], -torch.inf).amax(1),
        "mean": lambda: _average_tokens(states, mask),
        "mean_sqrt_len_tokens": lambda: _average_tokens(states, mask) * mask.sum(1, keepdim=True).sqrt(),
        "weightedmean": lambda: _average_tokens(states, mask * positions),
    }
    return torch.cat([pool_by_mode[mode]() for mode in modes], dim=1)


def _average_tokens(states: Tensor, weights: Tensor) -> Tensor:
    return (states * weights[..., None]).sum(1) / weights.sum(1, keepdim=True)


def load_projection(config: DenseConfig | NormalizeConfig, runtime: Runtime) -> Callable[[Tensor], Tensor]:
    """Return a function of (batch, width) float32 embeddings."""
    if isinstance(config, NormalizeConfig):
        return partial(F.normalize, dim=1)
    safetensors_path = config.directory / "model.safetensors"
    try:
        if safetensors_path.exists():
            state = load_file(safetensors_path)
        else:
            state = torch.load(config.directory / "pytorch_model.bin", map_location="cpu", weights_only=True)
        state = {name: tensor.to(runtime.device, torch.float32) for name, tensor in state.items()}
        weight = state["linear.weight"]
    except Exception as error:  # safetensors, pickle and torch each raise their own classes
        raise EncoderError(f"the dense layer in {config.directory} cannot be loaded ({error!r}).") from error
    activation = getattr(nn, config.activation)()
    return lambda embeddings: activation(F.linear(embeddings, weight, state.get("linear.bias")))
