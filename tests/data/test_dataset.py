from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import adfeat
import adfit
from tests.helpers import RecordingProgress, invoke_cli


def test_where_selects_rows_by_columns_and_by_clip_duration(synthetic_dataset):
    selection = adfit.Selection(where="duration == 15 and GRP >= 100 and date < '2022-01-01' and category != 'A'")
    evaluation = adfit.train(
        synthetic_dataset.table_path,
        "willingness",
        "run",
        synthetic_dataset.cache_directory,
        selection=selection,
        recipe=adfit.Recipe("linear"),
    )
    expected = synthetic_dataset.table.query("grp >= 100 and date < '2022-01-01' and category != 'a'")
    assert evaluation.setting.ads["all"] == len(expected)
    assert pd.read_csv("run/predictions.csv").id.tolist() == expected.id.tolist()


def test_ads_whose_extraction_failed_are_excluded_and_reported(dataset_copy, tiny_encoders):
    Path("clips/004.mp4").write_text("corrupt")
    adfeat.extract("ads.csv", encoders=tiny_encoders)
    result = invoke_cli("adfit train --target liking --recipe linear --out run")
    assert "could not be extracted: 1 ad (004)" in result.stderr
    predictions = pd.read_csv("run/predictions.csv", dtype={"id": str})
    assert predictions.id.tolist() == dataset_copy.id.drop(4).tolist()


@pytest.mark.parametrize(("copy_count", "expected_test_count"), [(2, 8), (10, 0)])
def test_copies_of_training_rows_are_left_out_of_the_test_score(dataset_copy, copy_count, expected_test_count):
    table = dataset_copy.assign(split=["train"] * 20 + ["test"] * 10)
    table.loc[30 - copy_count :, "video"] = table.video[:copy_count].to_numpy()
    progress = RecordingProgress()
    evaluation = adfit.train(table, "liking", "copies", recipe=adfit.Recipe("linear"), progress=progress)
    assert evaluation.held_out.ids.tolist() == table.id[20:].tolist()[:expected_test_count]
    assert f"their copies in training: {copy_count} ads" in "\n".join(progress.notes)


def test_reencoded_stills_share_a_fold(tiny_encoders):
    rng = np.random.default_rng(0)
    rows = []
    for index in range(20):
        image = Image.fromarray(rng.integers(256, size=(4, 4, 3), dtype=np.uint8)).resize((96, 96))
        for quality, size in [(90, 96), (60, 72)]:
            image.resize((size, size)).save(f"{index}-{quality}.jpg", quality=quality)
            rows.append({"video": f"{index}-{quality}.jpg", "noise": rng.uniform()})
    table = pd.DataFrame(rows)
    adfeat.extract(table, encoders=tiny_encoders)
    progress = RecordingProgress()
    held_out = adfit.evaluate(table, "noise", folds=2, recipe=adfit.Recipe("linear"), progress=progress).held_out
    originals = [ad_id.partition("-")[0] for ad_id in held_out.ids]
    assert pd.Series(held_out.folds).groupby(originals).nunique().tolist() == [1] * 20
    assert "Grouped as copies, by their clips or words: 40 ads." in progress.notes
