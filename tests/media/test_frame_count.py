"""`DecodeRequest.frame_count` on every decoding path."""

import numpy as np
import pytest
from PIL import Image

from adfeat.media import ipc, nvdec
from adfeat.media.clip import DecodeRequest
from adfeat.media.pool import DecoderPool
from adfeat.media.protocol import NvdecStatus
from tests.media.test_formats import FORMATS, import_decord_backend
from tests.media.timecoded import (
    SOURCE_FRAME_COUNT,
    TS_PACKET_BYTES,
    create_request,
    decode_file,
    draw_frame,
    read_frame_numbers,
    write_timecoded_clip,
)

FRAME_COUNTS = [1, 2, 7, 32, SOURCE_FRAME_COUNT, 300]


def assert_sampled_at_midpoints(clip, frame_count, source_frame_count=SOURCE_FRAME_COUNT):
    expected_numbers = [(2 * index + 1) * source_frame_count // (2 * frame_count) for index in range(frame_count)]
    assert read_frame_numbers(clip) == expected_numbers
    assert len(clip.frames) == min(frame_count, source_frame_count)


@pytest.mark.parametrize(
    "filename", ["plain.mp4", "open gop.mp4", "surround.m2ts", "ten bits.mp4", "vp9.webm", "mpeg1.mpg", "b frames.avi"]
)
def test_pyav_samples_frame_count_frames_and_keeps_the_waveform(filename):
    path = write_timecoded_clip(filename, **FORMATS[filename])
    expected_waveform = decode_file(path).waveform
    for frame_count in FRAME_COUNTS:
        clip = decode_file(path, frame_count=frame_count)
        assert_sampled_at_midpoints(clip, frame_count)
        assert np.array_equal(clip.waveform, expected_waveform)


def test_frame_count_applies_when_the_packets_predict_the_wrong_timeline():
    path = write_timecoded_clip(
        "a.ts", audio_codec=None, frame_numbers=range(100), codec_options={"x264-params": "keyint=25:scenecut=0"}
    )
    path.write_bytes(path.read_bytes()[20 * TS_PACKET_BYTES :])  # the first decodable frame is number 25
    assert read_frame_numbers(decode_file(path, frame_count=3)) == [37, 62, 87]


@pytest.mark.parametrize("verified_clip_count", [0, len(FRAME_COUNTS)])
def test_nvdec_samples_frame_count_frames_with_and_without_verification(verified_clip_count, monkeypatch):
    monkeypatch.setattr(nvdec, "_VERIFIED_CLIP_COUNT", verified_clip_count)
    path = write_timecoded_clip("a.mp4", **FORMATS["open gop.mp4"])
    decoder = nvdec.NvdecDecoder(None)
    for frame_count in FRAME_COUNTS:
        assert_sampled_at_midpoints(decode_file(path, decoder.decode_video, frame_count=frame_count), frame_count)
        assert decoder.pop_report().status == NvdecStatus.DECODED


def test_nvdec_software_fallback_samples_frame_count_frames():
    path = write_timecoded_clip("a.mpg", **FORMATS["mpeg1.mpg"])
    assert_sampled_at_midpoints(decode_file(path, nvdec.NvdecDecoder(None).decode_video, frame_count=7), 7)


def test_decord_samples_frame_count_frames():
    decode_with_decord = import_decord_backend()
    path = write_timecoded_clip("a.mp4")
    for frame_count in FRAME_COUNTS:
        assert_sampled_at_midpoints(decode_file(path, decode_with_decord, frame_count=frame_count), frame_count)


@pytest.mark.parametrize("frame_count", [1, 300])
def test_still_image_has_frame_count_indices(frame_count):
    Image.fromarray(draw_frame(77)).save("a.png")
    assert read_frame_numbers(decode_file("a.png", frame_count=frame_count)) == [77] * frame_count


def test_pool_transfers_frames_that_fit_a_slot_and_frames_that_exceed_it():
    path = write_timecoded_clip(
        "a.mp4", size=(320, 240), frame_numbers=range(250), codec_options={"preset": "ultrafast"}
    )
    frame_counts = [1, 64, 300]
    with DecoderPool(1) as pool:
        clips = [pool.submit(create_request(path, frame_count=count)).result() for count in frame_counts]
    assert [clip.frames.nbytes > ipc.SLOT_BYTES for clip in clips] == [False, False, True]
    expected_waveform = decode_file(path).waveform
    for clip, frame_count in zip(clips, frame_counts):
        assert_sampled_at_midpoints(clip, frame_count, source_frame_count=250)
        assert np.array_equal(clip.waveform, expected_waveform)


def test_frame_count_below_one_is_rejected():
    with pytest.raises(ValueError, match="frame_count must be at least 1, not 0"):
        DecodeRequest("a.mp4", frame_count=0)
