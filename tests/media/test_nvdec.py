"""NvdecDecoder around FFmpeg's software decoders, and its fallbacks. tests/gpu runs the same clips on hardware."""

from pathlib import Path

import av
import numpy as np
import pytest
import torch
from av.video.reformatter import VideoReformatter

from adfeat.errors import ClipError, DeviceError
from adfeat.media import nvdec, pool
from adfeat.media.nvdec import NvdecDecoder, download_frame
from adfeat.media.pool import DecoderPool
from adfeat.media.protocol import DecoderResponse, NvdecReport, NvdecStatus
from tests.media.test_formats import FORMATS
from tests.media.timecoded import (
    EXPECTED_FRAME_NUMBERS,
    create_request,
    decode_file,
    draw_noisy_frame,
    read_frame_numbers,
    write_timecoded_clip,
)

requires_no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="needs NVDEC to be unavailable")

# In this order, each clip of one size and codec changes something that the previous clip left in the decoder.
SUPPORTED_CLIPS = {
    "bt709.mp4": FORMATS["bt709.mp4"],
    "untagged.mp4": {},
    "baseline.mp4": {"codec_options": {"profile": "baseline", "crf": "35"}},
    "many references.mkv": {"codec_options": {"x264-params": "ref=12:bframes=8:b-adapt=0"}},
    "open gop.mp4": FORMATS["open gop.mp4"],
    "annex b.ts": {"start_seconds": 3600},
    "length prefixed.mp4": {"codec_options": {"crf": "12"}},
    "full range.mp4": FORMATS["full range.mp4"],
    "cropped.mp4": {"size": (640, 360)},
    "ten bits.mp4": FORMATS["ten bits.mp4"],
    "ten bits cropped.mp4": FORMATS["ten bits.mp4"] | {"size": (640, 360)},
    "hevc.mp4": {"video_codec": "libx265", "colorspace": "ITU709", "codec_options": {"preset": "ultrafast"}},
    "hevc untagged.mkv": {"video_codec": "libx265", "codec_options": {"preset": "superfast", "crf": "35"}},
    "vp9.webm": FORMATS["vp9.webm"],
}


def write_supported_clips():
    defaults = {"size": (320, 240), "draw_frame": draw_noisy_frame, "frame_numbers": range(30)}
    paths = []
    for name, settings in SUPPORTED_CLIPS.items():
        video_only_settings = defaults | settings | {"audio_codec": None}
        paths.append(write_timecoded_clip(name, **video_only_settings))
    return [
        *paths,
        remux_video("untagged.mp4", "container color.mkv", colorspace=1),
        remux_video("hevc untagged.mkv", "hevc container color.mkv", colorspace=1),
        remux_video("untagged.mp4", "container crop.mkv", height=232),
    ]


def remux_video(input_path, output_path, **container_attributes):
    with av.open(input_path) as source, av.open(output_path, "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for name, value in container_attributes.items():
            setattr(stream.cctx, name, value)
        for packet in source.demux():
            if packet.size:
                packet.stream = stream
                output.mux(packet)
    return Path(output_path)


def assert_reused_decoders_equal_software(decoder, paths):
    for path in paths:
        clip = decode_file(path, decoder.decode_video)
        assert decoder.pop_report() == NvdecReport(NvdecStatus.DECODED), path
        assert np.array_equal(clip.frames, decode_file(path).frames), path


@pytest.fixture
def created_decoders(monkeypatch):
    decoders = []
    create_decoder = nvdec._create_decoder

    def record_decoder(*arguments):
        decoders.append(create_decoder(*arguments))
        return decoders[-1]

    monkeypatch.setattr(nvdec, "_create_decoder", record_decoder)
    return decoders


def test_reused_decoders_and_semi_planar_frames_give_the_software_result(monkeypatch, created_decoders):
    def download_semi_planar_frame(frame, pixel_format, reformatter):
        surface = download_frame(frame, "p010le" if "10" in pixel_format else "nv12", VideoReformatter())
        return download_frame(surface, pixel_format, reformatter)

    monkeypatch.setattr(nvdec, "download_frame", download_semi_planar_frame)
    monkeypatch.setattr(nvdec, "_VERIFIED_CLIP_COUNT", 0)
    assert_reused_decoders_equal_software(NvdecDecoder(None), write_supported_clips())
    assert len(created_decoders) == 10  # nine formats (codec, pixels, size, NAL framing), one opened twice


def test_a_frame_that_still_needs_cropping_at_the_left_is_decoded_in_software(monkeypatch):
    def download_uncropped_frame(frame, *arguments):
        frame.crop_left = 16  # as FFmpeg leaves it on a hardware frame
        return download_frame(frame, *arguments)

    monkeypatch.setattr(nvdec, "download_frame", download_uncropped_frame)
    decoder = NvdecDecoder(None)
    assert (
        read_frame_numbers(decode_file(write_timecoded_clip("a.mp4"), decoder.decode_video)) == EXPECTED_FRAME_NUMBERS
    )
    assert decoder.pop_report().status == NvdecStatus.FAILED


def test_wrong_frames_are_reported_and_replaced_by_the_software_result(monkeypatch):
    monkeypatch.setattr(nvdec, "download_frame", lambda frame, *_: av.VideoFrame.solid(frame.width, frame.height))
    decoder = NvdecDecoder(None)
    assert (
        read_frame_numbers(decode_file(write_timecoded_clip("a.mp4"), decoder.decode_video)) == EXPECTED_FRAME_NUMBERS
    )
    assert decoder.pop_report() == NvdecReport(NvdecStatus.MISMATCH, "frame 2 differs from the software decoder's")


@pytest.mark.parametrize("name", ["interlaced h264.ts", "av1.mkv", "prores.mov", "mpeg1.mpg", "rotated.mp4"])
def test_unsupported_clips_are_decoded_in_software(name, created_decoders):
    path = write_timecoded_clip(name, **FORMATS.get(name, {"rotation_degrees": 90}))
    assert np.array_equal(decode_file(path, NvdecDecoder(None).decode_video).frames, decode_file(path).frames)
    assert not created_decoders


def test_a_zero_filled_range_inside_a_packet_goes_to_software_and_is_rejected(created_decoders):
    path = write_timecoded_clip("a.mp4", audio_codec=None, draw_frame=draw_noisy_frame, size=(320, 240))
    with av.open(path) as container:
        packet = next(container.demux())
        offset = packet.pos + packet.size // 2
    content = bytearray(path.read_bytes())
    content[offset : offset + 512] = bytes(512)
    path.write_bytes(content)
    with pytest.raises(ClipError, match="corrupt"):
        decode_file(path, NvdecDecoder(None).decode_video)
    assert not created_decoders


@requires_no_gpu
def test_unavailable_nvdec_is_reported_once_with_its_cause():
    messages = []
    request = create_request(write_timecoded_clip("a.mp4"))
    with DecoderPool(2, "nvdec", 0, notify=messages.append) as decoders:
        assert decoders.describe_decoders() == "nvdec (2)"
        futures = [decoders.submit(request) for _ in range(4)]
        clips = [future.result() for future in futures]
        assert decoders.describe_decoders() == "pyav (2)"
    assert [read_frame_numbers(clip) for clip in clips] == [EXPECTED_FRAME_NUMBERS] * 4
    assert len(messages) == 1
    assert messages[0].startswith("NVDEC is unavailable: Cannot load libcuda")


@requires_no_gpu
def test_nvdec_receives_a_clip_only_while_software_is_busy():
    messages = []
    request = create_request(write_timecoded_clip("a.mp4"))
    with DecoderPool(1, "auto", 0, notify=messages.append) as decoders:
        assert decoders.describe_decoders() == "pyav (1) and nvdec (1)"
        for _ in range(3):
            decoders.submit(request).result()
        assert not messages
        for future in [decoders.submit(request) for _ in range(6)]:
            assert read_frame_numbers(future.result()) == EXPECTED_FRAME_NUMBERS
    assert len(messages) == 1


def patch_nvdec_requests(monkeypatch, send_nvdec_request):
    send_request = pool._DecoderProcess.send_request

    def dispatch_request(process, request, gpu_index, timeout_seconds):
        def decode_in_software():
            return send_request(process, request, None, timeout_seconds)

        return decode_in_software() if gpu_index is None else send_nvdec_request(process, decode_in_software)

    monkeypatch.setattr(pool._DecoderProcess, "send_request", dispatch_request)


def test_a_crashed_nvdec_process_fails_no_clip_and_repeated_crashes_disable_nvdec(monkeypatch):
    killed_processes = []

    def kill_process(process, decode_in_software):
        killed_processes.append(process)
        process.kill_process()
        return decode_in_software()

    patch_nvdec_requests(monkeypatch, kill_process)
    messages = []
    request = create_request(write_timecoded_clip("a.mp4"))
    with DecoderPool(1, "nvdec", 0, notify=messages.append) as decoders:
        assert [read_frame_numbers(decoders.submit(request).result()) for _ in range(7)] == [EXPECTED_FRAME_NUMBERS] * 7
    assert len(killed_processes) == 5
    assert ["crashed (Killed)" in message for message in messages] == [True, True]
    assert "All remaining clips" in messages[1]


def test_a_mismatch_disables_nvdec_or_is_fatal(monkeypatch):
    report = NvdecReport(NvdecStatus.MISMATCH, "frame 2 differs")
    patch_nvdec_requests(monkeypatch, lambda _, decode: DecoderResponse(decode().result, report))
    messages = []
    request = create_request(write_timecoded_clip("a.mp4"))
    with DecoderPool(1, "nvdec", 0, notify=messages.append) as decoders:
        assert read_frame_numbers(decoders.submit(request).result()) == EXPECTED_FRAME_NUMBERS
        assert not decoders.uses_nvdec
    assert "a.mp4: frame 2 differs" in messages[0]
    with DecoderPool(1, "nvdec", 0, is_mismatch_fatal=True) as decoders, pytest.raises(DeviceError, match="frame 2"):
        decoders.submit(request).result()
