"""The network's layers: attention, and one branch for each type of input."""

import torch
from torch import Tensor, nn

from adfeat.encoders.networks.soundnet import TAIL_CHANNELS, Tail

WIDTH = 256
ATTENTION_WIDTH = 64
DROPOUT = 0.2
_MASKED_LOGIT = -1e9


class AttentionPooling(nn.Module):
    """A weighted sum of a fixed number of vectors, with weights softmax(W₂·sigmoid(W₁·[x₁ … xₙ] + b₁) + b₂)."""

    def __init__(
        self, item_count: int, width: int = WIDTH, hidden_width: int = ATTENTION_WIDTH, is_uniform: bool = False
    ) -> None:
        super().__init__()
        self.hidden_layer = nn.Linear(item_count * width, hidden_width)
        self.output_layer = nn.Linear(hidden_width, item_count)
        self.is_uniform = is_uniform

    def forward(self, items: Tensor, presence_mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Map (batch, n, width) items and a (batch, n) mask to the (batch, width) sum and the (batch, n) weights."""
        if self.is_uniform:
            logits = items.new_zeros(items.shape[:2])
        else:
            logits = self.output_layer(self.hidden_layer(items.flatten(1)).sigmoid())
        if presence_mask is None:
            weights = logits.float().softmax(1)
        else:
            weights = logits.float().masked_fill(~presence_mask, _MASKED_LOGIT).softmax(1) * presence_mask
        return (weights.to(items.dtype)[..., None] * items).sum(1), weights


class Projection(nn.Module):
    """Linear, batch norm and ReLU, to WIDTH."""

    def __init__(self, input_width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(input_width, WIDTH, bias=False)
        self.norm = nn.BatchNorm1d(WIDTH)

    def forward(self, vectors: Tensor) -> Tensor:
        self.norm.training = self.training and len(vectors) > 1  # one row has no variance
        return self.norm(self.linear(vectors)).relu()


class FrameBranch(nn.Module):
    """Maps (batch, frames, width) to (batch, frames, WIDTH)."""

    def __init__(self, input_width: int) -> None:
        super().__init__()
        self.projection = Projection(input_width)

    def forward(self, frames: Tensor) -> Tensor:
        vectors = frames.flatten(0, 1).to(get_compute_dtype(frames))
        return self.projection(vectors).unflatten(0, frames.shape[:2])


class SequenceBranch(nn.Module):
    """Maps (batch, channels, steps) to (batch, WIDTH), through a layer with the structure of SoundNet's tail."""

    def __init__(self, channel_count: int, kernel_size: int) -> None:
        super().__init__()
        self.tail = Tail(channel_count, kernel_size)
        self.projection = Projection(TAIL_CHANNELS)

    def forward(self, sequences: Tensor) -> Tensor:
        return self.projection(self.tail(sequences.to(get_compute_dtype(sequences))))


class VectorBranch(nn.Module):
    """Subtracts the training mean first: BERT's outputs share a large offset, which bf16 would round them to."""

    mean: Tensor

    def __init__(self, input_width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(input_width))
        self.projection = Projection(input_width)

    def forward(self, vectors: Tensor) -> Tensor:
        return self.projection(vectors.float() - self.mean)


class ColumnBranch(nn.Module):
    """An MLP for the encoded metadata or cast columns."""

    def __init__(self, input_width: int) -> None:
        super().__init__()
        self.hidden_layer = nn.Linear(input_width, WIDTH)
        self.dropout = nn.Dropout(DROPOUT)
        self.projection = Projection(WIDTH)

    def forward(self, vectors: Tensor) -> Tensor:
        return self.projection(self.dropout(self.hidden_layer(vectors).relu()))


def get_compute_dtype(tensor: Tensor) -> torch.dtype:
    device_type = tensor.device.type
    return torch.get_autocast_dtype(device_type) if torch.is_autocast_enabled(device_type) else torch.float32
