import numpy as np
import pytest

from adfit.training.schedule import get_paper_learning_rate


def test_paper_learning_rate_decays_every_five_epochs_from_a_tenth_to_a_hundredth():
    learning_rates = [get_paper_learning_rate(epoch, epoch_count=150) for epoch in range(150)]
    assert learning_rates[0] == pytest.approx(0.1)
    assert learning_rates[-1] == pytest.approx(0.01)
    assert np.flatnonzero(np.diff(learning_rates)).tolist() == list(range(4, 149, 5))
