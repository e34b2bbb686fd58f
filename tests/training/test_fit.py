"""What a model learns from synthetic effects."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from adfit import Recipe
from bench.synthetic_cache import MODALITIES
from tests.training.helpers import LINEAR_RECIPE, SPLIT_LABELS, train_on_table

TEST_MASK = np.array(SPLIT_LABELS) == "test"


@pytest.mark.parametrize(
    ("recipe", "min_correlation"),  # the standard error of r on 80 test rows is 0.11 without an effect
    [
        pytest.param(Recipe(), 0.9, id="default"),
        pytest.param(Recipe("network", each=True), 0.4, id="network"),
        pytest.param(Recipe("paper", epochs=25), 0.4, id="paper"),
        pytest.param(LINEAR_RECIPE, 0.9, id="linear"),
    ],
)
def test_effect_in_each_modality_is_learned(synthetic_dataset, recipe, min_correlation):
    evaluation = train_on_table(synthetic_dataset, synthetic_dataset.table.assign(split=SPLIT_LABELS), "by_*", recipe)
    correlations = {target: result.model.r for target, result in evaluation.targets.items()}
    assert list(correlations) == [f"by_{modality}" for modality in MODALITIES]
    assert min(correlations.values()) > min_correlation, correlations


def test_test_rows_do_not_affect_the_model_files(synthetic_dataset):
    table = synthetic_dataset.table.assign(split=SPLIT_LABELS)
    train_on_table(synthetic_dataset, table, "willingness", output_directory="original")
    table.loc[TEST_MASK, ["willingness", "grp", "category"]] = [0.9, 9e4, "z"]
    train_on_table(synthetic_dataset, table, "willingness", output_directory="modified")
    for filename in ("model.json", "model.safetensors"):
        assert Path("original", filename).read_bytes() == Path("modified", filename).read_bytes()


@pytest.fixture(scope="module")
def incomplete_run(synthetic_dataset, tmp_path_factory):
    """The evaluation and predictions of a table with blank inputs and labels, no cast, and a constant target."""
    rng = np.random.default_rng(0)
    table = synthetic_dataset.table.assign(constant=0.5).drop(columns=["cast_count", "cast_popularity"])
    for name in ("video", "text", "grp", "by_text", "by_narration"):
        table[name] = table[name].mask(rng.random(len(table)) < 0.3)
    directory = tmp_path_factory.mktemp("incomplete")
    evaluation = train_on_table(synthetic_dataset, table, "by_narration,by_text,constant", output_directory=directory)
    return evaluation, pd.read_csv(directory / "predictions.csv")


def test_effect_is_learned_with_missing_inputs_and_labels(incomplete_run):
    evaluation, _ = incomplete_run
    assert evaluation.targets["by_narration"].model.r > 0.9


def test_constant_target_is_predicted_and_has_no_correlation(incomplete_run):
    evaluation, predictions = incomplete_run
    assert evaluation.targets["constant"].model.r is None
    assert predictions.constant.tolist() == pytest.approx([0.5] * 300)


def test_modality_that_no_ad_has_gets_no_attention_weight(incomplete_run):
    evaluation, _ = incomplete_run
    assert list(evaluation.beta) == ["frames", "audio", "metadata", "text", "narration"]


@pytest.fixture
def survey_table(synthetic_dataset):
    """Binomial samples `rate` of the true rate `by_text`, from `rate_n` respondents: either 3 or 600."""
    rng = np.random.default_rng(0)
    table = synthetic_dataset.table[["id", "text", "by_text"]].assign(split=SPLIT_LABELS)
    table["rate_n"] = np.where((rng.random(len(table)) < 0.3) | TEST_MASK, 600, 3)
    table["rate"] = rng.binomial(table.rate_n, table.by_text) / table.rate_n
    return table


@pytest.mark.parametrize("recipe_name", ["linear", "network"])
def test_weighting_by_respondent_count_reduces_the_error(synthetic_dataset, survey_table, recipe_name):
    weighted = train_on_table(synthetic_dataset, survey_table, "rate", Recipe(recipe_name))
    unweighted = train_on_table(synthetic_dataset, survey_table.drop(columns="rate_n"), "rate", Recipe(recipe_name))
    assert weighted.targets["rate"].model.mse < 0.9 * unweighted.targets["rate"].model.mse


def test_noise_ceiling_is_estimated_only_from_respondent_counts(synthetic_dataset, survey_table):
    table = survey_table.assign(rate_without_counts=survey_table.rate)
    targets = train_on_table(synthetic_dataset, table, "rate,rate_without_counts", LINEAR_RECIPE).targets
    assert targets["rate"].ceiling == pytest.approx(table.by_text.std() / table.rate.std(), abs=0.15)
    assert targets["rate_without_counts"].ceiling is None


def test_mean_rating_has_no_noise_ceiling(synthetic_dataset):
    table = synthetic_dataset.table.assign(stars=1 + 4 * synthetic_dataset.table.by_text, stars_n=1000)
    assert train_on_table(synthetic_dataset, table, "stars", LINEAR_RECIPE).targets["stars"].ceiling is None


def test_unlabeled_ad_needs_no_split_label(synthetic_dataset):
    table = synthetic_dataset.table.assign(split=SPLIT_LABELS)
    table.loc[0, ["willingness", "split"]] = None
    evaluation = train_on_table(synthetic_dataset, table, "willingness", LINEAR_RECIPE)
    assert evaluation.setting.ads == {"all": 299, "train": 179, "valid": 40, "test": 80}


def test_23_questions_for_11_segments_are_learned_in_one_run(synthetic_dataset):
    rng = np.random.default_rng(0)
    rates = {}
    for question_index in range(23):
        true_rate = synthetic_dataset.table[f"by_{MODALITIES[question_index % len(MODALITIES)]}"]
        for segment_index in range(11):
            rates[f"q{question_index}@A{segment_index}"] = true_rate + rng.normal(0, 0.03, len(true_rate))
    table = pd.concat([synthetic_dataset.table, pd.DataFrame(rates | {"q0_n@A0": 50})], axis=1)
    evaluation = train_on_table(synthetic_dataset, table, "q*")
    assert list(evaluation.targets) == list(rates)
    assert np.median([result.model.r for result in evaluation.targets.values()]) > 0.85
