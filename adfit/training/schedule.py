"""The network's epoch count, batch size and learning rate under each recipe."""

from dataclasses import dataclass

from adfit.options import Recipe

_PAPER_EPOCH_COUNT = 150
_PAPER_BATCH_SIZE = 16
_PAPER_FIRST_LEARNING_RATE = 0.1
_PAPER_LAST_LEARNING_RATE = 0.01
_PAPER_DECAY_INTERVAL = 5  # epochs

_BATCHES_PER_EPOCH = 12  # unless that puts the batch size out of its range
_MIN_BATCH_SIZE = 16
_MAX_BATCH_SIZE = 128
_TOTAL_SAMPLE_COUNT = 75_000  # over all epochs, unless that puts their count out of its range
_MIN_EPOCH_COUNT = 4
_MAX_EPOCH_COUNT = 24
_MIN_PATIENCE = 3
_PEAK_LEARNING_RATE = 2e-3
_WARMUP_FRACTION = 0.1
_DECAY_END_FRACTION = 1.01  # past the last step, whose learning rate is therefore positive


@dataclass(frozen=True)
class Schedule:
    is_paper: bool
    epoch_count: int
    batch_size: int
    patience: int  # for early stopping, in epochs

    @classmethod
    def from_recipe(cls, recipe: Recipe, ad_count: int) -> "Schedule":
        if recipe.recipe == "paper":
            epoch_count = recipe.epochs or _PAPER_EPOCH_COUNT
            return cls(True, epoch_count, _PAPER_BATCH_SIZE, patience=epoch_count)
        batch_size = min(max(ad_count // _BATCHES_PER_EPOCH, _MIN_BATCH_SIZE), _MAX_BATCH_SIZE)
        epoch_count = recipe.epochs or min(max(_TOTAL_SAMPLE_COUNT // ad_count, _MIN_EPOCH_COUNT), _MAX_EPOCH_COUNT)
        return cls(False, epoch_count, batch_size, patience=max(_MIN_PATIENCE, epoch_count // 3))

    def get_learning_rate(self, epoch: int, batch_index: int, batch_count: int) -> float:
        if self.is_paper:
            return get_paper_learning_rate(epoch, self.epoch_count)
        completed_fraction = (epoch * batch_count + batch_index + 1) / (self.epoch_count * batch_count)
        warmup_factor = completed_fraction / _WARMUP_FRACTION
        decay_factor = (_DECAY_END_FRACTION - completed_fraction) / (1 - _WARMUP_FRACTION)
        return _PEAK_LEARNING_RATE * min(warmup_factor, decay_factor)

    def should_stop(self, epoch: int, best_epoch: int) -> bool:
        return epoch - best_epoch >= self.patience and epoch >= self.epoch_count / 2


def get_paper_learning_rate(epoch: int, epoch_count: int) -> float:
    """Decay by a constant factor at each interval, so that the last interval has the last learning rate."""
    decay_count = max(1, (epoch_count - 1) // _PAPER_DECAY_INTERVAL)
    total_decay = _PAPER_LAST_LEARNING_RATE / _PAPER_FIRST_LEARNING_RATE
    return _PAPER_FIRST_LEARNING_RATE * total_decay ** (epoch // _PAPER_DECAY_INTERVAL / decay_count)
