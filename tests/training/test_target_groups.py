import numpy as np

from adfit.training.target_groups import plan_target_groups
from bench.synthetic_survey import generate_missing_masks


def test_number_of_fits_does_not_grow_with_the_number_of_patterns():
    rng = np.random.default_rng(0)
    for name, missing_mask in generate_missing_masks(400).items():
        groups = plan_target_groups(np.where(missing_mask, np.nan, rng.normal(size=missing_mask.shape)))
        assert len(groups) <= 9, name
        assert sorted(target for targets in groups for target in targets) == list(range(253))


def test_sparse_target_is_fitted_separately_only_if_it_is_unrelated_to_the_others():
    rng = np.random.default_rng(0)
    labels = rng.normal(size=(200, 1)) + 0.3 * rng.normal(size=(200, 20))
    labels[:, 0] = rng.normal(size=200)
    labels[rng.random(labels.shape) < 0.05] = np.nan
    labels[30:, :2] = np.nan
    assert plan_target_groups(labels) == [[0], list(range(1, 20))]
