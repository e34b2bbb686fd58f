"""Batching of variable-size inputs."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor


class AdaptiveBatcher:
    """Splits inputs into batches whose total cost is at most `budget`. An out-of-memory error halves the budget."""

    def __init__(self, budget: int) -> None:
        self.budget = budget

    def run_batches(
        self, forward: Callable[[slice], Tensor], item_count: int, get_item_cost: Callable[[int], int] = lambda _: 1
    ) -> Tensor:
        """Concatenate the outputs of `forward`. `get_item_cost(start)` applies to each item of the batch at `start`."""
        outputs = []
        start = 0
        while start < item_count:
            batch_size = min(max(1, self.budget // get_item_cost(start)), item_count - start)
            try:
                outputs.append(forward(slice(start, start + batch_size)))
                start += batch_size
            except torch.OutOfMemoryError:
                if batch_size == 1:
                    raise
                self.budget = batch_size * get_item_cost(start) // 2
        return torch.cat(outputs)


def pool_extents(signal: Tensor, offsets: list[int], lengths: list[int], step_count: int) -> Tensor:
    """Average each extent of a concatenated (time, channels) `signal`, to (extents, channels, step_count)."""
    channels = signal.T.float()
    pooled = [
        F.adaptive_avg_pool1d(channels[:, offset : offset + length], step_count)
        for offset, length in zip(offsets, lengths)
    ]
    return torch.stack(pooled)
