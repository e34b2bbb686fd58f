"""A cache keeps its encoders and precision until an option changes them."""

import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest

import adfeat
import adfit
from adfeat.errors import EncoderError
from adfeat.extraction.encoder_selection import select_encoders
from adfeat.store.index import Index
from bench.random_encoders import TINY_CONFIG, save_bert, save_siglip
from tests.extraction.helpers import AD_COUNT
from tests.helpers import RecordingProgress, invoke_cli


def list_sources(result):
    return {stream: fingerprint.source for stream, fingerprint in result.encoders.items()}


@pytest.fixture
def other_frames():
    return str(save_siglip(Path("other").resolve(), **TINY_CONFIG | {"num_hidden_layers": 3}))


def test_bare_extraction_encodes_nothing(dataset_copy):
    assert "Encoded 0 clips and 0 texts" in invoke_cli("adfeat extract").stdout


def test_option_changes_only_its_own_modality(dataset_copy, tiny_encoders):
    other_text = save_bert(Path("other").resolve(), **TINY_CONFIG | {"hidden_size": 16})
    sources = list_sources(adfeat.extract(dataset_copy[:2], encoders=adfeat.Choice(text=other_text)))
    assert (sources["frames"], sources["narration"]) == (tiny_encoders.frames, str(other_text))


def test_choice_applies_to_a_modality_that_only_a_later_table_has(dataset_copy, tiny_encoders):
    adfeat.extract(dataset_copy[:2][["id", "text"]], "new", encoders=tiny_encoders)
    sources = list_sources(adfeat.extract(dataset_copy[:2], "new"))
    assert (sources["frames"], sources["narration"]) == (tiny_encoders.frames, tiny_encoders.text)


def test_bare_extraction_resumes_with_the_interrupted_encoders(dataset_copy, other_frames):
    progress = RecordingProgress(on_clips=Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        adfeat.extract(dataset_copy[:2], encoders=adfeat.Choice(frames=other_frames), progress=progress)
    assert list_sources(adfeat.extract(dataset_copy[:2]))["frames"] == other_frames


def test_change_of_encoder_that_fails_for_every_ad_leaves_the_cache_as_it_was(
    dataset_copy, tiny_encoders, other_frames
):
    shutil.rmtree("clips")
    assert len(adfeat.extract("ads.csv", encoders=replace(tiny_encoders, frames=other_frames)).failures) == AD_COUNT
    evaluation = adfit.train("ads.csv", "liking", "retrained", recipe=adfit.Recipe("linear"))
    assert evaluation.setting.encoders["frames"] == tiny_encoders.frames
    assert adfeat.extract("ads.csv").failures == {}


@pytest.fixture
def int8_index(resnet_directory):
    index = Index()
    choice = adfeat.Choice(frames=resnet_directory)
    index.encoder_sets = [select_encoders(index, choice, ["frames"], adfeat.Hardware(precision="int8"))[0]]
    return index


@pytest.mark.parametrize(("precision", "expected"), [("auto", "int8"), ("int8", "int8"), ("fp32", "fp32")])
def test_int8_cache_stays_int8_until_a_float_precision_is_named(int8_index, precision, expected):
    encoders, hardware = select_encoders(int8_index, adfeat.Choice(), ["frames"], adfeat.Hardware(precision=precision))
    assert (hardware.precision, encoders["frames"].int8) == (expected, expected == "int8")


def test_int8_is_not_kept_for_an_encoder_that_lacks_it(int8_index, tiny_encoders):
    assert select_encoders(int8_index, tiny_encoders, ["frames"], adfeat.Hardware())[1].precision == "auto"


def test_int8_cache_is_not_extended_on_a_gpu(int8_index):
    with pytest.raises(EncoderError, match="has int8 features"):
        select_encoders(int8_index, adfeat.Choice(), ["frames"], adfeat.Hardware(device="cuda"))
