import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from adfeat.errors import ModelError
from adfit.model.checkpoint import load_model
from adfit.model.schema import MODEL_FORMAT

pytestmark = pytest.mark.usefixtures("format_1_copy")

CONFIG_PATH = Path("model/model.json")
WEIGHTS_PATH = Path("model/model.safetensors")


def test_weights_from_another_run_are_rejected(synthetic_model):
    shutil.copy(synthetic_model / "model.safetensors", WEIGHTS_PATH)
    with pytest.raises(ModelError, match="another run"):
        load_model("model")


def test_newer_format_version_is_rejected():
    CONFIG_PATH.write_text(json.dumps({"format_version": 3}))
    with pytest.raises(ModelError, match="format version 3, from a newer"):
        load_model("model")


def test_invalid_json_is_rejected():
    CONFIG_PATH.write_text("{")
    with pytest.raises(ModelError, match="damaged"):
        load_model("model")


def test_missing_directory_is_rejected():
    with pytest.raises(ModelError, match="not a model"):
        load_model("missing")


def test_registered_migration_renames_a_key(monkeypatch):
    def rename_method(document):
        return document | {"recipe": document["method"]}

    document = json.loads(CONFIG_PATH.read_bytes())
    del document["recipe"]
    CONFIG_PATH.write_text(json.dumps(document | {"format_version": 0, "method": "paper"}))
    monkeypatch.setitem(MODEL_FORMAT.migrations, 0, rename_method)
    assert load_model("model").recipe == "paper"


def test_registered_migration_converts_tensors_and_arrays(monkeypatch):
    def scale_values(document):
        predictor = document["predictor"]
        predictor["mean"] = 100 * predictor["mean"]
        weights = predictor["networks"][0]["weights"]
        weights["head.1.weight"] = -weights["head.1.weight"]
        return document

    CONFIG_PATH.write_text(json.dumps(json.loads(CONFIG_PATH.read_bytes()) | {"format_version": 0}))
    monkeypatch.setitem(MODEL_FORMAT.migrations, 0, scale_values)
    predictor = load_model("model").predictor
    stored_tensors = safetensors.torch.load_file(WEIGHTS_PATH)
    np.testing.assert_array_equal(predictor.target_mean, 100 * stored_tensors["predictor.mean"].numpy())
    assert torch.equal(predictor.networks[0].head.weight, -stored_tensors["predictor.networks.0.weights.head.1.weight"])


def test_migration_is_not_applied_to_the_current_version(monkeypatch):
    monkeypatch.setitem(MODEL_FORMAT.migrations, 0, lambda document: document | {"recipe": "paper"})
    assert load_model("model").recipe == "default"
