"""Extraction on CUDA and NVDEC, compared with the CPU. These tests download nothing: run them with `pytest -m gpu`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from av.codec.hwaccel import HWAccel

import adfeat
import adfit
from adfeat.encoders.autodetect import choose_runtime
from adfeat.encoders.catalog import whisper
from adfeat.encoders.verification import verify_encoder
from adfeat.media import nvdec
from adfeat.media.clip import DecodeRequest
from adfeat.media.pool import DecoderPool
from tests.extraction.helpers import STREAMS, read_feature_matrix
from tests.helpers import RecordingProgress, compute_cosine
from tests.media.test_formats import FORMATS
from tests.media.test_nvdec import assert_reused_decoders_equal_software, write_supported_clips
from tests.media.timecoded import decode_file, write_timecoded_clip

pytestmark = pytest.mark.gpu

EXTRA_CLIP_FILENAMES = ["plain.mp4", "untagged hd.mp4", "av1.mkv", "interlaced h264.ts"]


def assert_centered_features_close(actual, expected):
    """Subtract the mean before the comparison, because random weights give all ads a large common component."""
    assert np.array_equal(np.isnan(actual), np.isnan(expected))
    mean = np.nanmean(expected, axis=0)
    assert np.nanmin(compute_cosine(actual - mean, expected - mean)) > 0.98


@pytest.mark.parametrize("decoder", ["pyav", "nvdec", "auto"])
def test_cuda_features_match_cpu_features(dataset_copy, tiny_encoders, resnet_directory, decoder):
    clip_paths = [write_timecoded_clip(filename, **FORMATS[filename]) for filename in EXTRA_CLIP_FILENAMES]
    extra_ads = pd.DataFrame({"id": EXTRA_CLIP_FILENAMES, "video": clip_paths})
    pd.concat([dataset_copy, extra_ads]).to_csv("ads.csv", index=False)
    encoders = replace(tiny_encoders, frames=resnet_directory)
    adfeat.extract("ads.csv", "cpu", encoders=encoders, hardware=adfeat.Hardware("cpu", "fp32"))

    progress = RecordingProgress()
    hardware = adfeat.Hardware("cuda", decoder=decoder)
    assert not adfeat.extract("ads.csv", "cuda", encoders=encoders, hardware=hardware, progress=progress).failures
    assert any(note.startswith("Device: cuda") and "fp16" in note for note in progress.notes)
    assert not [note for note in progress.notes if note.startswith("NVDEC")]
    for stream in STREAMS:
        actual = read_feature_matrix("cuda", stream)
        assert len(actual) == len(dataset_copy) + len(extra_ads)
        assert_centered_features_close(actual, read_feature_matrix("cpu", stream))


def test_reused_nvdec_decoders_give_the_software_result(monkeypatch):
    monkeypatch.setattr(nvdec, "_VERIFIED_CLIP_COUNT", 0)
    options = {"primary_ctx": "0"}  # in this process torch has the primary context, with flags that FFmpeg rejects
    hwaccel = HWAccel("cuda", "0", allow_software_fallback=False, options=options, is_hw_owned=True)
    assert_reused_decoders_equal_software(nvdec.NvdecDecoder(hwaccel), write_supported_clips())


def test_nvdec_and_software_decoders_share_one_queue():
    request_count = 60
    path = write_timecoded_clip("a.mp4", size=(1280, 720), codec_options={"preset": "ultrafast"}).resolve()
    expected = decode_file(path).frames
    with DecoderPool(2, "auto", 0) as pool:
        futures = [pool.submit(DecodeRequest(str(path))) for _ in range(request_count)]
        for future in futures:
            assert np.array_equal(future.result().frames, expected)
        assert 0 < pool.nvdec_clip_count < request_count


def test_whisper_on_cuda_matches_the_cpu(tmp_path):
    torch.manual_seed(0)
    transformers.WhisperModel(transformers.WhisperConfig(encoder_layers=1, decoder_layers=1)).save_pretrained(tmp_path)
    with torch.no_grad():
        cuda_encode = whisper.SPEC.load(tmp_path, choose_runtime("cuda"))
        cpu_encode = whisper.SPEC.load(tmp_path, choose_runtime("cpu", "fp32"))
        assert verify_encoder(whisper.SPEC, cuda_encode, cpu_encode) < 0.02


def test_features_from_a_dask_worker_on_cuda_give_the_same_scores(dataset_copy, tiny_encoders):
    hardware = adfeat.Hardware("cuda")
    assert not adfeat.extract("ads.csv", "new", encoders=tiny_encoders, hardware=hardware, workers=1).failures
    actual = adfit.predict("run", "ads.csv", cache="new").table.liking
    np.testing.assert_allclose(actual, adfit.predict("run", "ads.csv", cache="cache").table.liking, atol=2e-3)


def test_scoring_on_cuda_without_a_cache_gives_the_same_scores(dataset_copy):
    actual = adfit.predict("run", "ads.csv", hardware=adfeat.Hardware("cuda")).table.liking
    np.testing.assert_allclose(actual, adfit.predict("run", "ads.csv", cache="cache").table.liking, atol=2e-3)
