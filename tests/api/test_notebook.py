"""The Python API as a notebook uses it: DataFrames in, tables out."""

from pathlib import Path

import pandas as pd
import pytest

import adfeat
import adfit
from tests.helpers import invoke_cli

LINEAR = adfit.Recipe("linear")


def test_a_dataframe_extracts_as_its_file_does(dataset_copy, tiny_encoders):
    result = adfeat.extract(dataset_copy, encoders=tiny_encoders)
    assert (result.ads, result.clips, result.texts, result.failures) == (30, 0, 0, {})


def test_a_command_asks_for_a_file_after_a_dataframe_was_extracted(dataset_copy, tiny_encoders):
    adfeat.extract(dataset_copy, encoders=tiny_encoders)
    assert "was a DataFrame" in invoke_cli("adfit train --target liking --out run", exit_status=1).stderr


def test_a_dataframe_trains_the_same_model_as_its_file(dataset_copy):
    evaluation = adfit.train(dataset_copy.set_index("id"), "liking", "again")
    assert evaluation.setting.table == "DataFrame"
    assert Path("again/model.safetensors").read_bytes() == Path("run/model.safetensors").read_bytes()


@pytest.mark.parametrize(
    "call",
    [
        lambda ads: adfit.evaluate(ads, "liking", folds=2, recipe=LINEAR),
        lambda ads: adfit.ablate(ads, "liking", folds=2, recipe=LINEAR),
        lambda ads: adfit.predict("run", ads, cache="cache"),
        lambda ads: adfit.compare("run", ads, cache="cache"),
        lambda ads: adfit.explain("run", ads, cache="cache"),
        lambda ads: adfeat.prune("cache", ads),
    ],
    ids=["evaluate", "ablate", "predict", "compare", "explain", "prune"],
)
def test_a_dataframe_gives_the_result_of_its_file_and_it_displays_as_a_table(dataset_copy, call):
    result = call(dataset_copy)
    frame = result.to_frame()
    pd.testing.assert_frame_equal(frame, call("ads.csv").to_frame())
    assert len(frame) > 0
    assert f"<th>{frame.columns[-1]}</th>" in result._repr_html_()
    assert repr(result).splitlines()[0] == type(result).__name__
    assert repr(frame) in repr(result)


def test_talents_can_be_a_dataframe(dataset_copy):
    talents = pd.DataFrame({"name": ["Aiko", "Ben"], "popularity": [0.9, 0.1]})
    ads = dataset_copy.assign(cast=["Aiko", "Ben", "Aiko; Ben"] * 10)
    adfit.train(ads, "liking", "cast", selection=adfit.Selection(talents=talents), recipe=LINEAR)
    assert adfit.predict("cast", ads, cache="cache").table.missing_inputs.eq("").all()
    assert "cast_popularity" in adfit.predict("cast", dataset_copy, cache="cache").table.missing_inputs[0]


def test_the_remedy_for_a_dataframe_is_a_python_call(dataset_copy):
    with pytest.raises(adfeat.AdeffectError, match=r"DataFrame has 30 ads changed.*adfeat\.extract with cache='cache'"):
        adfit.train(dataset_copy.assign(text="New"), "liking", "again")


@pytest.mark.parametrize("ads", [[], [1, 2], {"id": ["a"]}, 5, None])
def test_an_argument_that_is_neither_a_table_nor_clips_is_refused(extracted_dataset, ads):
    with pytest.raises(adfeat.AdeffectError):
        adfit.predict(extracted_dataset.model_directory, ads)


def test_clips_can_be_any_iterable_of_paths(dataset_copy):
    assert adfit.predict("run", dataset_copy.video[:2], cache="cache").table.id.tolist() == ["000", "001"]


def test_a_comparison_displays_each_cut_and_escapes_its_id(dataset_copy):
    cuts = dataset_copy[:2].assign(id=["<b>low</b>", "high"], grp=[25, 1000])
    comparison = adfit.compare("run", cuts, cache="cache")
    frame = comparison.to_frame()
    assert frame[["id", "winner"]].to_numpy().tolist() == [["<b>low</b>", False], ["high", True]]
    assert frame.p_best.tolist() == [cut.p_best for cut in comparison.targets["liking"].ads.values()]
    assert "&lt;b&gt;low" in comparison._repr_html_()


def test_the_status_displays_each_store(dataset_copy):
    frame = adfeat.status().to_frame()
    assert frame.modality.tolist() == ["frames", "audio", "text", "narration"]
    assert frame.ad_count.tolist() == [30] * 4
