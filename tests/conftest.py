import shutil
from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from huggingface_hub.constants import HF_HOME
from hypothesis import settings

import adfeat
import adfit
from adfeat.encoders.hub import download_snapshot
from adfeat.errors import EncoderError
from bench.random_encoders import TINY_CONFIG, save_bert, save_resnet, save_siglip
from bench.synthetic_cache import SMALL_SHAPES, build_synthetic_cache
from tests.helpers import write_test_clip

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no GPU")
    for marker in item.iter_markers("hub"):
        for model_name in marker.args:
            if error_message := get_download_error(model_name):
                pytest.skip(error_message)


@cache
def get_download_error(model_name):
    try:
        download_snapshot(model_name)
    except EncoderError as error:
        return str(error)
    return None


@pytest.fixture(scope="session", autouse=True)
def use_temporary_machine_cache(tmp_path_factory):
    """Hardware measurements stay out of the user's cache directory, while downloaded weights stay in it."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("HF_HOME", HF_HOME)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("machine-cache")))
        yield


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def tiny_encoders(tmp_path_factory):
    """Small random encoders for frames and text, with the bundled SoundNet."""
    directory = tmp_path_factory.mktemp("encoders")
    frames_directory = save_siglip(directory / "frames", **TINY_CONFIG)
    text_directory = save_bert(directory / "text", initializer_range=0.3, **TINY_CONFIG)
    return adfeat.Choice(frames=str(frames_directory), text=str(text_directory))


@pytest.fixture(scope="session")
def tiny_encoder_arguments(tiny_encoders):
    return ["--frames", tiny_encoders.frames, "--text", tiny_encoders.text]


@pytest.fixture(scope="session")
def resnet_directory(tmp_path_factory):
    return save_resnet(tmp_path_factory.mktemp("encoders") / "resnet")


@pytest.fixture(scope="session")
def extracted_dataset(tmp_path_factory, tiny_encoders):
    """30 small clips with their table, cache and model. A test that modifies them uses `dataset_copy`."""
    directory = tmp_path_factory.mktemp("extracted")
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": [f"{index:03}" for index in range(30)]})
    table["video"] = "clips/" + table.id + ".mp4"
    for seed, video in enumerate(table.video):
        write_test_clip(directory / video, seed)
    table["text"] = "Sale " + table.id
    table["narration"] = "Buy number " + table.id
    table["grp"] = np.exp(rng.uniform(3, 7, len(table))).round()
    table["category"] = np.resize(["食品", "cars"], len(table))
    table["liking"] = (0.1 * np.log(table.grp) + rng.normal(0, 0.01, len(table))).round(3)
    table.to_csv(directory / "ads.csv", index=False)
    adfeat.extract(directory / "ads.csv", directory / "cache", encoders=tiny_encoders)
    adfit.train(directory / "ads.csv", "liking", directory / "run", directory / "cache")
    return SimpleNamespace(directory=directory, table=table, model_directory=directory / "run")


@pytest.fixture
def dataset_copy(extracted_dataset, tmp_path):
    """Copy `extracted_dataset` into the working directory, and return its table."""
    shutil.copytree(extracted_dataset.directory, tmp_path, dirs_exist_ok=True)
    return extracted_dataset.table.copy()


@pytest.fixture(scope="session")
def synthetic_dataset(tmp_path_factory):
    """300 ads with synthetic features. `save_table` writes a modified table in the same directory."""
    directory = tmp_path_factory.mktemp("synthetic")
    table = build_synthetic_cache(directory, 300, SMALL_SHAPES)

    def save_table(modified_table, name="changed.csv"):
        modified_table.to_csv(directory / name, index=False)
        return directory / name

    return SimpleNamespace(
        table=table, table_path=directory / "ads.csv", cache_directory=directory / "cache", save_table=save_table
    )


@pytest.fixture(scope="session")
def synthetic_model(synthetic_dataset, tmp_path_factory):
    """The directory of a model of `synthetic_dataset`."""
    directory = tmp_path_factory.mktemp("model")
    targets = "willingness,by_frames,by_metadata"
    adfit.train(synthetic_dataset.table_path, targets, directory, synthetic_dataset.cache_directory)
    return directory
