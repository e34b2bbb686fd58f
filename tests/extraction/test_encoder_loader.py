"""The check of a GPU's features against the CPU's, on a simulated GPU."""

import math
from pathlib import Path

import pytest

import adfeat
from adfeat.encoders.autodetect import choose_runtime
from adfeat.encoders.verification import verify_encoder
from adfeat.errors import DeviceError
from adfeat.extraction import encoder_loader
from tests.extraction.helpers import assert_features_match_reference, list_shards
from tests.helpers import RecordingProgress
from tests.simulated_gpu import SimulatedGpu

pytestmark = pytest.mark.usefixtures("dataset_copy")


def simulate_gpu(monkeypatch, tmp_path, output_scale):
    """Return a list that receives the modality of each encoder that is checked against the CPU."""
    checked_modalities = []

    def record_check(spec, encode, reference_encode):
        checked_modalities.append(spec.modality)
        return verify_encoder(spec, encode, reference_encode)

    def choose_simulated_runtime(device, precision, **_):
        return choose_runtime(device, precision) if device == "cpu" else SimulatedGpu(output_scale=output_scale)

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(encoder_loader, "choose_runtime", choose_simulated_runtime)
    monkeypatch.setattr(encoder_loader, "identify_gpu", lambda _: ["simulated"])
    monkeypatch.setattr(encoder_loader, "verify_encoder", record_check)
    return checked_modalities


def test_correct_gpu_is_checked_once_for_each_encoder(tiny_encoders, monkeypatch, tmp_path):
    checked_modalities = simulate_gpu(monkeypatch, tmp_path, output_scale=1.0)
    for cache_directory in ("first", "second"):
        progress = RecordingProgress()
        adfeat.extract("ads.csv", cache_directory, encoders=tiny_encoders, progress=progress)
        assert progress.notes[-1].startswith("Device: cuda (simulated)")
    assert checked_modalities == ["audio", "frames", "text"]  # text and narration share an encoder
    assert_features_match_reference("second")


@pytest.mark.parametrize("output_scale", [1.5, math.nan])
def test_gpu_with_wrong_results_falls_back_to_the_cpu(tiny_encoders, monkeypatch, tmp_path, output_scale):
    simulate_gpu(monkeypatch, tmp_path, output_scale)
    progress = RecordingProgress()
    assert not adfeat.extract("ads.csv", "new", encoders=tiny_encoders, progress=progress).failures
    assert progress.notes[-3].startswith("Using the CPU instead of the GPU: the GPU's audio features differ")
    assert progress.notes[-1].startswith("Device: cpu")
    assert_features_match_reference("new")


def test_device_cuda_with_wrong_results_raises_on_every_run_and_stores_nothing(tiny_encoders, monkeypatch, tmp_path):
    simulate_gpu(monkeypatch, tmp_path, output_scale=1.5)
    for _ in range(2):
        with pytest.raises(DeviceError, match=r"--device cuda: .* \(relative error 0.50, limit 0.1\)"):
            adfeat.extract("ads.csv", "new", encoders=tiny_encoders, hardware=adfeat.Hardware("cuda"))
    assert not list_shards("new")


def test_text_model_without_a_pooling_configuration_is_reported_once(tiny_encoders):
    Path("texts.csv").write_text("id,text,narration\na,Sale,Buy now\n")
    progress = RecordingProgress()
    adfeat.extract("texts.csv", "new", encoders=tiny_encoders, progress=progress)
    (note,) = [note for note in progress.notes if "[CLS]" in note]
    assert note.startswith(f"{tiny_encoders.text} has no pooling configuration")
