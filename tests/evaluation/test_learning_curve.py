import numpy as np
import pandas as pd
import pytest

import adfit
from tests.data.helpers import write_ads
from tests.training.helpers import LINEAR_RECIPE

TRAIN_ROW_COUNT = 200
COLUMNS = [f"x{index}" for index in range(24)]


@pytest.fixture
def table():
    """`rate` depends weakly on one of 24 columns, which few ads cannot identify."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1000, len(COLUMNS))), columns=COLUMNS)
    table["rate"] = 0.4 * table.x0 + rng.normal(size=len(table))
    table["split"] = np.where(table.index < TRAIN_ROW_COUNT, "train", "test")
    return table


def compute_curve(table, targets="rate"):
    selection = adfit.Selection(meta=COLUMNS)
    return adfit.train(write_ads(table), targets, "run", selection=selection, recipe=LINEAR_RECIPE).learning_curve


def test_point_equals_a_model_trained_on_its_ads_alone(table):
    """Half of the training ads are those of either advertiser."""
    table = table[TRAIN_ROW_COUNT - 80 :].reset_index(drop=True)
    table["advertiser"] = [f"brand {index // 40}" for index in table.index]
    table.loc[[0, 1, 40, 41], "split"] = "valid"
    point = compute_curve(table)[-2]
    expected = [compute_curve(table[table.advertiser != name])[-1] for name in ("brand 0", "brand 1")]
    assert point.ads == 40
    assert min(abs(point.r["rate"] - other.r["rate"]) for other in expected) < 1e-3


def test_curve_starts_near_zero_if_few_ads_cannot_reveal_the_signal(table):
    points = compute_curve(table)
    assert [point.ads for point in points] == [25, 50, 100, 200]
    assert abs(points[0].r["rate"]) < 0.1
    assert points[-1].r["rate"] > 0.2


def test_subsets_of_fewer_than_20_ads_are_omitted(table):
    assert [point.ads for point in compute_curve(table[TRAIN_ROW_COUNT - 50 :])] == [25, 50]


def test_target_with_too_few_labels_in_a_subset_has_no_correlation(table):
    table["sparse"] = table.rate.where(table.index % 10 == 0)
    points = compute_curve(table, "rate,sparse")
    assert points[0].r["rate"] is not None
    assert points[0].r["sparse"] is None
    assert points[-1].r["sparse"] is not None
