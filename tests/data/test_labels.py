import numpy as np

from adfit.data.labels import read_labels
from tests.data.helpers import build_table


def test_skewed_target_is_not_reported_as_mixed_scales():
    likes = np.random.default_rng(0).lognormal(1, 1.1, 200).clip(max=99).round(2)
    table = build_table(likes=likes)
    read_labels(table, ["likes"])
    assert not table.validation_errors


def test_mixed_fractions_and_percentages_give_an_error_for_each_row_of_one_scale():
    fractions = np.random.default_rng(0).uniform(0.2, 0.6, 200).round(2)
    table = build_table(rate=fractions * np.repeat([1, 100], 100))
    read_labels(table, ["rate"])
    assert len(table.validation_errors) == 100
