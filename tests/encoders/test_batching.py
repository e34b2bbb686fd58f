import torch

from adfeat.encoders.batching import AdaptiveBatcher


def test_out_of_memory_error_halves_the_batch_size():
    items = torch.arange(8)
    max_batch_size = 3
    batch_sizes = []

    def forward_batch(batch):
        batch_sizes.append(len(items[batch]))
        if batch_sizes[-1] > max_batch_size:
            raise torch.OutOfMemoryError
        return items[batch]

    assert torch.equal(AdaptiveBatcher(budget=8).run_batches(forward_batch, len(items)), items)
    assert batch_sizes == [8, 4, 2, 2, 2, 2]
