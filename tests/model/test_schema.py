"""Compatibility with the files in tests/format_1 and tests/format_2_model."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch

import adfeat
import adfit
from adfeat.files import write_files
from adfit.model.checkpoint import load_model, serialize_model
from adfit.model.schema import MODEL_FORMAT, MODEL_SCHEMA
from tests.helpers import read_feature_view

pytestmark = pytest.mark.usefixtures("format_1_copy")

FORMAT_2_DIRECTORY = Path(__file__).parents[1] / "format_2_model"


def collect_key_paths(value, path=()):
    """Return the path of each key in a JSON value, and of each object in a list."""
    if isinstance(value, dict):
        children = value
    elif isinstance(value, list):
        children = {index: item for index, item in enumerate(value) if isinstance(item, dict)}
    else:
        children = {}
    key_paths = {path}
    for key, child in children.items():
        key_paths |= collect_key_paths(child, (*path, key))
    return key_paths


def read_key_paths(model_directory):
    return collect_key_paths(json.loads(Path(model_directory, "model.json").read_bytes()))


def read_tensor_types(model_directory):
    tensors = safetensors.torch.load_file(Path(model_directory, "model.safetensors"))
    return {name: (tensor.dtype, tensor.ndim) for name, tensor in tensors.items()}


def test_format_1_model_reproduces_every_column_of_its_predictions():
    adfit.predict("model", "ads.csv", "actual.csv", cache="cache")
    actual = pd.read_csv("actual.csv", keep_default_na=False)
    expected = pd.read_csv("expected.csv", keep_default_na=False)
    assert list(actual.columns) == [*expected.columns, "adjustments"]
    pd.testing.assert_frame_equal(actual[expected.columns], expected, rtol=0, atol=1e-4)


def test_format_1_model_reproduces_its_attention_weights():
    """The network's weight in this model's scores is zero, so expected.csv does not depend on its tensors."""
    explanation = adfit.explain("model", "ads.csv", cache="cache").ads["ad000000"]
    expected_beta = {
        "frames": 0.18292,
        "audio": 0.09117,
        "metadata": 0.14896,
        "cast": 0.14482,
        "text": 0.22799,
        "narration": 0.20414,
    }
    assert explanation.beta == pytest.approx(expected_beta, abs=1e-4)
    assert explanation.alpha[:3] == pytest.approx([0.06194, 0.05013, 0.03716], abs=1e-4)
    assert len(explanation.importance["willingness"]) == 15


@pytest.mark.parametrize(
    ("full_scale", "expected"), [(1, [0, 0.5, 1, 1]), (100, [0, 0.5, 1.25, 100]), (np.nan, [-2, 0.5, 1.25, 111])]
)
def test_format_1_model_keeps_its_clipping(full_scale, expected):
    document = MODEL_SCHEMA.dump(load_model("model")) | {"format_version": 1}
    del document["predictor"]["scales"], document["predictor"]["predictive_means"], document["errors"]["drift_width"]
    document["predictor"]["full_scale"] = np.array([full_scale], float)
    predictor = MODEL_SCHEMA.load(MODEL_FORMAT.upgrade_document(document)).predictor
    predictions = np.array([[-2], [0.5], [1.25], [111]])
    assert predictor.convert_to_scores(predictions)[:, 0].tolist() == expected
    assert predictor.convert_to_centers(predictions)[:, 0].tolist() == expected


def test_migrated_model_keeps_the_tensors_of_format_1():
    tensors = safetensors.torch.load(serialize_model(load_model("model"))["model.safetensors"])
    expected_tensors = safetensors.torch.load_file("model/model.safetensors")
    del expected_tensors["predictor.full_scale"]
    expected_tensors["errors.drift_width"] = torch.zeros(1, dtype=torch.float64)
    torch.testing.assert_close(tensors, expected_tensors, rtol=0, atol=0, equal_nan=True)


def test_new_model_has_the_key_paths_and_tensor_names_of_a_migrated_model():
    adfit.train("ads.csv", "willingness", "new", recipe=adfit.Recipe(epochs=1))
    write_files(Path("migrated"), serialize_model(load_model("model")))
    assert read_key_paths("new") == read_key_paths("migrated")
    assert read_tensor_types("new") == read_tensor_types("migrated")
    assert {path for path in read_key_paths("model") - read_key_paths("new") if "full_scale" not in path} == set()


def test_format_2_model_reproduces_every_column_of_its_predictions():
    adfit.predict(FORMAT_2_DIRECTORY / "model", FORMAT_2_DIRECTORY / "ads.csv", "actual.csv")
    pd.testing.assert_frame_equal(
        pd.read_csv("actual.csv").drop(columns="adjustments"),
        pd.read_csv(FORMAT_2_DIRECTORY / "expected.csv"),
        rtol=1e-4,
    )


def test_format_2_model_serializes_to_the_same_config():
    config = serialize_model(load_model(FORMAT_2_DIRECTORY / "model"))["model.json"]
    assert json.loads(config) == json.loads((FORMAT_2_DIRECTORY / "model/model.json").read_bytes())


def test_format_1_cache_is_readable_and_valid():
    assert np.isfinite(read_feature_view("cache", "audio")["ad000000"]).all()
    assert adfeat.verify("cache") == []


def test_format_1_cache_has_training_features_for_every_ad():
    evaluation = adfit.train("ads.csv", "willingness", "new", recipe=adfit.Recipe("linear"))
    assert evaluation.setting.ads["all"] == 24
