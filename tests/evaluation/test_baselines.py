import numpy as np
import pandas as pd
import pytest

from adfit.data.dataset import load_dataset, plan_dataset
from adfit.evaluation.baselines import predict_baselines
from adfit.options import Selection
from tests.data.helpers import write_ads

TRAIN_ROW_COUNT = 300
TEST_ROW_COUNT = 100
NOISE_STD = 0.01
CATEGORY_EFFECTS = {"a": -0.1, "b": 0.0, "c": 0.15}
TARGETS = ["by_grp", "by_metadata", "decreasing"]


@pytest.fixture
def table():
    """Inputs, and noiseless targets that are linear in log(1 + GRP) and in the one-hot category."""
    rng = np.random.default_rng(0)
    row_count = TRAIN_ROW_COUNT + TEST_ROW_COUNT
    table = pd.DataFrame({"split": ["train"] * TRAIN_ROW_COUNT + ["test"] * TEST_ROW_COUNT})
    table["grp"] = np.exp(rng.uniform(3, 7, row_count)).round()
    table["category"] = rng.choice(list(CATEGORY_EFFECTS), row_count)
    table["by_grp"] = 0.1 * np.log1p(table.grp)
    table["by_metadata"] = table.by_grp + table.category.map(CATEGORY_EFFECTS)
    table["decreasing"] = 0.9 - table.by_grp
    return table


def predict_test_rows(table):
    """Return each baseline's predictions as a DataFrame with a column for each target."""
    dataset = load_dataset(plan_dataset(write_ads(table), TARGETS, selection=Selection(scale="linear")))
    predictions = predict_baselines(dataset, [dataset.splitter.create_split(seed=0)])
    return {name: pd.DataFrame(values, columns=TARGETS) for name, values in predictions.items()}


@pytest.mark.parametrize("missing_fraction", [0, 0.4])
def test_ridge_baselines_recover_linear_effects(table, missing_fraction):
    rng = np.random.default_rng(1)
    expected = table[TRAIN_ROW_COUNT:]
    observed = table.copy()
    for target in TARGETS:
        missing_mask = (rng.random(len(table)) < missing_fraction) & (table.split == "train")
        observed[target] = (table[target] + rng.normal(0, NOISE_STD, len(table))).mask(missing_mask)
    predictions = predict_test_rows(observed)
    grp_targets = ["by_grp", "decreasing"]
    np.testing.assert_allclose(predictions["GRP alone"][grp_targets], expected[grp_targets], atol=NOISE_STD / 2)
    np.testing.assert_allclose(predictions["metadata alone"], expected[TARGETS], atol=0.6 * NOISE_STD)


def test_grp_baseline_is_the_quadratic_least_squares_fit_to_grp_alone(table):
    log_grp = np.log1p(table.grp)
    coefficients = np.polyfit(log_grp[:TRAIN_ROW_COUNT], table.by_metadata[:TRAIN_ROW_COUNT], deg=2)
    expected = np.polyval(coefficients, log_grp[TRAIN_ROW_COUNT:])
    np.testing.assert_allclose(predict_test_rows(table)["GRP alone"].by_metadata, expected, atol=0.005)


def test_baselines_do_not_depend_on_test_labels(table):
    expected = predict_test_rows(table)
    table.loc[TRAIN_ROW_COUNT:, TARGETS] = 0.99
    for name, predictions in predict_test_rows(table).items():
        pd.testing.assert_frame_equal(predictions, expected[name])
