import numpy as np
import pytest

import adfit
from tests.data.helpers import build_table, count_labels_by_group, create_splitter, write_ads
from tests.helpers import RecordingProgress


def repeat_names(sizes):
    return np.repeat([f"name {index}" for index in range(len(sizes))], sizes).astype(object)


def list_splits(splitter):
    return [splitter.create_split(seed=0), *splitter.create_folds(fold_count=5, seed=0)]


def assert_test_rows_share_no_value(splits, values):
    values = np.array(values)
    for split in splits:
        assert len(split.test)
        assert set(values[split.test]) & set(values[split.train_valid]) <= {""}


@pytest.mark.parametrize("column", ["advertiser", "campaign"])
@pytest.mark.parametrize("sizes", [[50] * 2, [40] * 3, [30] * 4, [20] * 9, [80, 20], [160, *[5] * 8], [49, 49, 2]])
def test_few_groups_are_tested_whole_after_training_on_at_least_half_of_the_ads(column, sizes):
    names = repeat_names(sizes)
    splitter = create_splitter(build_table(**{column: names}))
    splits = list_splits(splitter)
    assert splitter.split_by == column
    assert_test_rows_share_no_value(splits, names)
    for split in splits:
        assert len(split.train_valid) >= len(names) / 2
        assert len(split.train) > 2 * len(split.valid) > 0


def test_validation_rows_are_whole_advertisers_if_there_are_nine():
    advertisers = repeat_names([20] * 9)
    split = create_splitter(build_table(advertiser=advertisers)).create_split(seed=0)
    assert count_labels_by_group(split.to_labels(), advertisers).max() == 1


@pytest.mark.parametrize("sizes", [[120], [117, 3]])
def test_an_advertiser_with_nearly_all_ads_is_split_by_campaign(sizes):
    campaigns = repeat_names([3] * 40)
    splitter = create_splitter(build_table(advertiser=repeat_names(sizes), campaign=campaigns))
    assert splitter.split_by == "campaign"
    assert_test_rows_share_no_value(list_splits(splitter), campaigns)


def test_one_advertiser_with_one_campaign_is_split_at_random():
    splitter = create_splitter(build_table(advertiser=["a"] * 50, campaign=["b"] * 50))
    assert splitter.split_by == "random"
    assert len(set(splitter.group_ids)) == 50


@pytest.mark.parametrize("advertiser_count", [2, 12])
def test_a_campaign_that_spans_advertisers_or_blank_cells_is_not_tested_against_itself(advertiser_count):
    advertisers = repeat_names([120 // advertiser_count] * advertiser_count)
    campaigns = repeat_names([2] * 60)
    advertisers[::4] = ""
    campaigns[[1, 119]] = "joint"
    splits = list_splits(create_splitter(build_table(advertiser=advertisers, campaign=campaigns)))
    assert_test_rows_share_no_value(splits, advertisers)
    assert_test_rows_share_no_value(splits, campaigns)


def test_generic_campaign_names_do_not_join_advertisers():
    table = build_table(advertiser=repeat_names([10] * 9), campaign=["spring", "fall"] * 45)
    splitter = create_splitter(table)
    assert len(set(splitter.group_ids)) == 9
    assert len(splitter.create_split(seed=0).train_valid) == 80


def test_copies_that_would_chain_all_advertisers_are_omitted_from_training():
    advertisers = repeat_names([20] * 9)
    clip_hashes = [f"clip {(row_index + 1) // 2}" for row_index in range(180)]  # a pair spans each boundary
    progress = RecordingProgress()
    splits = list_splits(create_splitter(build_table(advertiser=advertisers), clip_hashes, progress=progress))
    assert_test_rows_share_no_value(splits, advertisers)
    assert_test_rows_share_no_value(splits, clip_hashes)
    assert sorted(np.concatenate([split.test for split in splits[1:]])) == list(range(180))
    assert 1 <= splits[0].to_labels().tolist().count("unused") <= 2
    assert "more than one advertiser: 16 ads" in "\n".join(progress.notes)


def test_an_ad_with_hundreds_of_copies_is_always_trained_on():
    clip_hashes = ["copied"] * 300 + [f"clip {index}" for index in range(20)]
    for split in list_splits(create_splitter(build_table(grp=range(320)), clip_hashes)):
        assert set(range(300)) < set(split.train)
        assert len(split.valid) >= 2
        assert len(split.test) >= 2


def test_test_rows_do_not_change_the_training_groups():
    advertisers = repeat_names([5] * 12)
    split_labels = ["train"] * 50 + ["test"] * 10
    clip_hashes = [f"clip {row_index}" for row_index in range(60)]
    expected = create_splitter(build_table(advertiser=advertisers[:50], split=split_labels[:50]), clip_hashes[:50])
    clip_hashes[50:55] = clip_hashes[:50:10]
    actual = create_splitter(build_table(advertiser=advertisers, split=split_labels), clip_hashes)
    np.testing.assert_array_equal(actual.group_ids[:50], expected.group_ids)
    np.testing.assert_array_equal(actual.create_split(seed=0).valid, expected.create_split(seed=0).valid)


def test_test_rows_of_one_advertiser_are_one_group():
    table = build_table(advertiser=repeat_names([5] * 12), split=["train"] * 50 + ["test"] * 10)
    assert len(set(create_splitter(table).group_ids[50:])) == 2


@pytest.mark.parametrize("advertiser_count", [2, 9])
def test_an_advertiser_effect_does_not_beat_the_baselines(advertiser_count):
    rng = np.random.default_rng(0)
    advertisers = np.arange(180) % advertiser_count
    rates = rng.uniform(0.2, 0.8, advertiser_count)[advertisers] + rng.normal(0, 0.01, 180)
    table_path = write_ads({"advertiser": advertisers, "series": advertisers, "grp": range(1, 181), "rate": rates})
    result = adfit.evaluate(table_path, "rate", recipe=adfit.Recipe("linear")).targets["rate"]
    assert result.model.mse > rates.var() / 2
