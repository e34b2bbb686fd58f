"""Snapshots that lack some of their files, with a mock hub on loopback."""

import json
import shutil
from pathlib import Path

import huggingface_hub
import pytest
from huggingface_hub import constants

from adfeat import Choice
from adfeat.encoders.hub import download_snapshot
from adfeat.encoders.resolve import resolve_fingerprints
from adfeat.errors import EncoderError
from adfeat.store.fingerprint import Fingerprint
from adfeat.transcription.speech_model import download_speech_model
from tests.encoders.mock_hub import COMMIT_HASH, serve_mock_hub

TOKENIZER = {"tokenizer.json": None, "tokenizer_config.json": None}
MASKED_LM_CONFIG = {"model_type": "bert", "vocab_size": 8, "architectures": ["BertForMaskedLM"]}
SHARDS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
MODULES = {"Transformer": "", "Pooling": "1_Pooling", "Dense": "2_Dense"}
# The JSON content of each file, or None where it does not matter.
MODELS = {
    "example/plain": {"config.json": MASKED_LM_CONFIG, "model.safetensors": None, **TOKENIZER},
    "example/pooled": {
        "config.json": MASKED_LM_CONFIG,
        "model.safetensors.index.json": {"weight_map": dict(zip("ab", SHARDS))},
        "modules.json": [{"type": f"sentence_transformers.models.{name}", "path": MODULES[name]} for name in MODULES],
        "1_Pooling/config.json": {"pooling_mode": "mean"},
        **dict.fromkeys([*SHARDS, "sentence_bert_config.json", "2_Dense/config.json", "2_Dense/model.safetensors"]),
        **TOKENIZER,
    },
    "example/whisper": {
        "config.json": {"model_type": "whisper", "vocab_size": 8, "is_encoder_decoder": True},
        "generation_config.json": {"lang_to_id": {"<|en|>": 1}},
        "preprocessor_config.json": None,
        "model.safetensors": None,
        **TOKENIZER,
    },
}
MODELS["sentence-transformers/pooled"] = MODELS["example/pooled"]


@pytest.fixture
def hub(monkeypatch, tmp_path):
    contents = {
        (model_name, filename): json.dumps(content).encode()
        for model_name, files in MODELS.items()
        for filename, content in files.items()
        if content
    }
    with serve_mock_hub(MODELS, contents) as server:
        monkeypatch.setattr(constants, "ENDPOINT", server.endpoint)
        url_template = server.endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url_template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        yield server


def download_files(model_name, filenames):
    """Download files one at a time, as transformers does, which caches no listing. Return the snapshot."""
    paths = [Path(huggingface_hub.hf_hub_download(model_name, filename)) for filename in filenames]
    return next(path.parent for path in paths if path.parent.name == COMMIT_HASH)


def resolve_encoder(modality, model_name, cached_sets=()):
    return resolve_fingerprints(Choice(**{modality: model_name}), [modality], cached_sets=cached_sets)[modality]


def assert_complete(directory, model_name):
    assert [filename for filename in MODELS[model_name] if not (directory / filename).exists()] == []


@pytest.mark.parametrize(
    "filename", [SHARDS[1], "modules.json", "1_Pooling/config.json", "2_Dense/model.safetensors", *TOKENIZER]
)
def test_missing_file_is_reported_offline_and_downloaded_online(hub, monkeypatch, filename):
    directory = download_files("example/pooled", MODELS["example/pooled"].keys() - {filename})

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(EncoderError, match=f"lacks {filename} in .* adfeat download"):
        resolve_encoder("text", "example/pooled")

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    resolve_encoder("text", "example/pooled")
    assert_complete(directory, "example/pooled")


@pytest.mark.parametrize(
    ("model_name", "records_absent_files"), [("example/pooled", True), ("sentence-transformers/pooled", False)]
)
def test_snapshot_that_transformers_left_gets_its_pooling_configuration(hub, model_name, records_absent_files):
    directory = download_files(model_name, ["config.json", "model.safetensors.index.json", *SHARDS, *TOKENIZER])
    if records_absent_files:
        with pytest.raises(huggingface_hub.errors.EntryNotFoundError):
            huggingface_hub.hf_hub_download(model_name, "added_tokens.json", revision=COMMIT_HASH)
    resolve_encoder("text", model_name)
    assert_complete(directory, model_name)


def test_cached_listing_reveals_a_deleted_pooling_configuration(hub):
    directory = download_snapshot("example/pooled")
    for filename in ("modules.json", "sentence_bert_config.json"):
        (directory / filename).unlink()
    for name in ("1_Pooling", "2_Dense"):
        shutil.rmtree(directory / name)
    resolve_encoder("text", "example/pooled")
    assert_complete(directory, "example/pooled")


@pytest.mark.parametrize("model_name", ["example/plain", "example/pooled"])
def test_complete_snapshot_without_a_listing_needs_no_request(hub, model_name):
    directory = download_files(model_name, MODELS[model_name])
    hub.requested_paths.clear()
    resolve_encoder("text", model_name)
    assert download_snapshot(model_name) == directory
    assert hub.requested_paths == []


def test_whisper_weights_suffice_offline_for_audio_features_but_not_for_transcription(hub, monkeypatch):
    download_files("example/whisper", ["config.json", "model.safetensors"])
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert resolve_encoder("audio", "example/whisper").kind == "whisper"
    with pytest.raises(EncoderError, match=r"lacks generation_config\.json"):
        download_speech_model("example/whisper", None)


@pytest.mark.parametrize("download_model", [download_snapshot, lambda name: download_speech_model(name, "en")])
def test_whisper_weights_are_completed_online(hub, download_model):
    download_files("example/whisper", ["config.json", "model.safetensors"])
    assert_complete(download_model("example/whisper"), "example/whisper")


def test_wrong_kind_of_model_is_rejected_before_its_weights_are_downloaded(hub):
    with pytest.raises(EncoderError, match="not a multilingual Whisper model"):
        download_speech_model("example/plain", None)
    assert not [path for path in hub.requested_paths if path.endswith(".safetensors")]


def test_cached_version_1_fingerprint_gives_its_revision_but_not_its_kind(hub):
    cached = Fingerprint("cls", "example/pooled", COMMIT_HASH, preprocessing_version=1)
    fingerprint = resolve_encoder("text", "example/pooled", [{"text": cached}])
    assert fingerprint == Fingerprint("embedding", "example/pooled", COMMIT_HASH, preprocessing_version=2)
    assert not [path for path in hub.requested_paths if "/main/" in path]
