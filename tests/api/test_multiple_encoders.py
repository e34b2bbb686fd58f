"""A modality with several encoders."""

import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
import transformers

import adfeat
import adfit
from adfeat.errors import CacheError, EncoderError
from adfit.model.checkpoint import load_model
from bench.random_encoders import TINY_CONFIG, save_bert, save_siglip
from tests.helpers import RecordingProgress, invoke_cli, read_feature_view, write_test_clip

STREAMS = [
    *("frames", "frames_siglip"),
    *("audio", "audio_whisper"),
    *("text", "text_embedding"),
    *("narration", "narration_embedding"),
]


def save_whisper(directory):
    torch.manual_seed(0)
    sizes = {"d_model": 8, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
    config = transformers.WhisperConfig(encoder_attention_heads=1, decoder_attention_heads=1, **sizes)
    transformers.WhisperModel(config).save_pretrained(directory)
    return directory


@pytest.fixture(scope="module")
def paired(tmp_path_factory, extracted_dataset, tiny_encoders):
    """`extracted_dataset` with a second encoder for each modality."""
    directory = tmp_path_factory.mktemp("paired")
    shutil.copytree(extracted_dataset.directory, directory, dirs_exist_ok=True)
    narrow_config = TINY_CONFIG | {"hidden_size": 16}
    second = adfeat.Choice(
        frames=str(save_siglip(directory / "siglip", **narrow_config)),
        audio=str(save_whisper(directory / "whisper")),
        text=str(save_bert(directory / "bert", initializer_range=0.3, **narrow_config)),
    )
    both = adfeat.Choice(
        frames=f"{tiny_encoders.frames},{second.frames}",
        audio=f"soundnet, {second.audio}",
        text=[tiny_encoders.text, Path(second.text)],
    )
    table_path = directory / "ads.csv"
    cache_directory = directory / "cache"
    result = adfeat.extract(table_path, cache_directory, encoders=both)
    adfit.train(table_path, "liking", directory / "run", cache_directory, recipe=adfit.Recipe(epochs=2))
    return SimpleNamespace(directory=directory, second=second, both=both, result=result)


@pytest.fixture
def paired_copy(paired, tmp_path):
    shutil.copytree(paired.directory, tmp_path, dirs_exist_ok=True)
    return paired


def test_each_encoder_has_a_dataset_in_the_view(paired):
    assert list(paired.result.encoders) == STREAMS
    assert (paired.result.clips, paired.result.texts) == (30, 60)
    with h5py.File(paired.directory / "cache/features.h5") as view:
        assert set(view) == {"id", "duration", "adjustments", "sources", *STREAMS}
        assert view["frames_siglip"].shape == (30, 15, 16)
        assert view["audio_whisper"].shape == (30, 8, 30)


def test_features_do_not_depend_on_the_other_encoders(paired, extracted_dataset):
    """Both encoders are extracted in one run here, at two sample rates, and the fixtures extracted them in turn."""
    table = extracted_dataset.table[:2].assign(video=lambda table: f"{paired.directory}/" + table.video)
    clip_counts = []
    adfeat.extract(table, encoders=paired.both, progress=RecordingProgress(clip_counts.append))
    assert clip_counts[-1] == 2
    for stream in STREAMS:
        expected = read_feature_view(paired.directory / "cache", stream)["001"]
        np.testing.assert_allclose(read_feature_view("cache", stream)["001"], expected, atol=0.05, err_msg=stream)


def test_reordering_encoders_computes_nothing_and_updates_the_view(paired_copy, tiny_encoders):
    expected = read_feature_view("cache", "frames_siglip")["000"]
    choice = replace(paired_copy.both, frames=[paired_copy.second.frames, tiny_encoders.frames])
    result = adfeat.extract("ads.csv", encoders=choice)
    assert (result.clips, result.texts) == (0, 0)
    np.testing.assert_array_equal(read_feature_view("cache", "frames")["000"], expected)


def test_prune_and_verify_retain_every_active_encoder(paired_copy):
    assert adfeat.prune().is_empty
    assert adfeat.verify() == []
    assert [store.is_active for store in adfeat.status().stores] == [True] * len(STREAMS)


def test_results_name_modalities_instead_of_streams(paired):
    clip_path = write_test_clip(Path("new.mp4"), seed=99, has_audio=False)
    explanation = adfit.explain(paired.directory / "run", clip_path, settings={"text": "Sale"}).ads["new"]
    assert explanation.missing == ["audio", "narration", "grp", "category"]
    assert list(explanation.without) == ["frames", "text"]
    assert list(explanation.beta) == ["frames", "audio", "metadata", "text", "narration"]
    assert explanation.beta["audio"] == 0


def test_a_saved_model_uses_every_stream_and_scores_new_files_as_cached_ones(paired_copy):
    predictor = load_model("run").predictor
    assert predictor.streams == STREAMS
    assert set(predictor.networks[0].branches) == {*STREAMS, "metadata"}
    assert {term.space.stream for term in predictor.gaussian_process.terms.values()} == {*STREAMS, "metadata"}
    expected = pd.read_csv("run/predictions.csv", dtype={"id": str})[:3]
    table = pd.read_csv("ads.csv", dtype={"id": str})[:3]
    np.testing.assert_allclose(adfit.predict("run", table).table.liking, expected.liking, atol=1e-3)


def test_training_can_select_one_of_the_cached_encoders(paired_copy):
    choice = adfeat.Choice(frames=paired_copy.second.frames)
    evaluation = adfit.train("ads.csv", "liking", "one", encoders=choice, recipe=adfit.Recipe("linear"))
    assert evaluation.setting.encoders["frames"] == paired_copy.second.frames
    assert list(evaluation.setting.encoders) == [stream for stream in STREAMS if stream != "frames_siglip"]


def test_ablation_removes_all_streams_of_a_modality(paired_copy):
    ablation = adfit.ablate("ads.csv", "liking", folds=2, recipe=adfit.Recipe("linear"))
    alone = adfit.evaluate(
        pd.read_csv("ads.csv", dtype={"id": str})[["id", "grp", "category", "liking"]],
        "liking",
        folds=2,
        recipe=adfit.Recipe("linear"),
    )
    assert ablation.variants["metadata alone"]["liking"].mse == pytest.approx(alone.targets["liking"].model.mse)


def test_the_remedy_for_a_new_ad_names_all_the_encoders(paired_copy):
    with Path("ads.csv").open("a") as file:
        file.write("new,clips/000.mp4,A new caption,,100,cars,0.5\n")
    with pytest.raises(CacheError) as error:
        adfit.train("ads.csv", "liking", "again")
    invoke_cli(str(error.value).partition("Run: ")[2])
    assert list(adfit.train("ads.csv", "liking", "again", recipe=adfit.Recipe("linear")).setting.encoders) == STREAMS


def test_a_directory_with_a_comma_in_its_name_is_one_encoder(dataset_copy, tiny_encoders):
    shutil.copytree(tiny_encoders.text, "bert,v2")
    result = adfeat.extract("ads.csv", encoders=replace(tiny_encoders, text="bert,v2"))
    assert result.encoders["text"].source == str(Path("bert,v2").resolve())


def test_an_empty_name_is_refused(dataset_copy):
    with pytest.raises(EncoderError, match=r"--frames: .* has an empty name"):
        adfeat.extract("ads.csv", encoders=adfeat.Choice(frames="resnet,,siglip"))


def test_identical_weights_from_two_sources_are_one_stream(dataset_copy, tiny_encoders):
    shutil.copytree(tiny_encoders.text, "copy")
    result = adfeat.extract("ads.csv", encoders=replace(tiny_encoders, text=[tiny_encoders.text, "copy"]))
    assert list(result.encoders) == ["frames", "audio", "text", "narration"]
