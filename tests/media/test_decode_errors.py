"""Invalid files, the input limits, and decoder processes that stall or crash."""

import os
import signal
import time
from pathlib import Path

import psutil
import pytest
from PIL import Image

from adfeat.errors import ClipError
from adfeat.media.pool import DecoderPool
from tests.media.timecoded import (
    EXPECTED_FRAME_NUMBERS,
    TS_PACKET_BYTES,
    create_request,
    decode_file,
    draw_frame,
    draw_noisy_frame,
    read_frame_numbers,
    write_timecoded_clip,
)

PROCESS_START_TIMEOUT_SECONDS = 30
POLL_INTERVAL_SECONDS = 0.05


def list_decoder_processes(excluded_processes=()):
    return [
        process
        for process in psutil.Process().children()
        if "adfeat.media.decoder_process" in process.cmdline() and process not in excluded_processes
    ]


def wait_for_decoder_process(excluded_processes):
    deadline = time.monotonic() + PROCESS_START_TIMEOUT_SECONDS
    while not (processes := list_decoder_processes(excluded_processes)):
        assert time.monotonic() < deadline, f"no decoder process started within {PROCESS_START_TIMEOUT_SECONDS} s"
        time.sleep(POLL_INTERVAL_SECONDS)
    return processes[0]


@pytest.fixture
def blocking_request():
    """A request for a FIFO with no writer, which blocks the decoder indefinitely when it opens the path."""
    os.mkfifo("fifo.mp4")
    return create_request("fifo.mp4")


@pytest.fixture
def valid_request():
    return create_request(write_timecoded_clip("valid.mp4"))


@pytest.mark.parametrize(
    ("filename", "settings"),
    [
        ("a.mp4", {"container_options": {"movflags": "faststart"}}),
        ("a.mkv", {}),
        ("a.avi", {"video_codec": "mpeg4"}),
        ("a.wmv", {"video_codec": "wmv2"}),
    ],
)
def test_truncated_file_is_rejected(filename, settings):
    path = write_timecoded_clip(filename, audio_codec=None, draw_frame=draw_noisy_frame, **settings)
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(ClipError, match="truncated"):
        decode_file(path)


@pytest.mark.parametrize(("filename", "is_zero_filled"), [("a.mp4", True), ("a.ts", False)])
def test_file_without_its_middle_third_is_rejected(filename, is_zero_filled):
    path = write_timecoded_clip(filename, audio_codec=None, draw_frame=draw_noisy_frame, codec_options={"g": "10"})
    content = bytearray(path.read_bytes())
    gap_bytes = len(content) // 3 // TS_PACKET_BYTES * TS_PACKET_BYTES
    content[gap_bytes : 2 * gap_bytes] = bytes(gap_bytes) if is_zero_filled else b""
    path.write_bytes(content)
    with pytest.raises(ClipError, match="corrupt or missing"):
        decode_file(path)


@pytest.mark.parametrize("filename", ["a.mp4", "a.ts"])
def test_video_above_the_duration_limit_is_rejected(filename):
    def draw_constant_frame(_, width, height):
        return draw_frame(0, width, height)

    path = write_timecoded_clip(
        filename, audio_codec=None, frame_numbers=range(660), frame_rate=1, draw_frame=draw_constant_frame
    )
    with pytest.raises(ClipError, match="10 minutes"):
        decode_file(path)


def test_video_above_the_pixel_limit_is_rejected():
    path = write_timecoded_clip(
        "a.mkv", video_codec="mjpeg", audio_codec=None, frame_numbers=[0], size=(8800, 4400), is_full_range=True
    )
    with pytest.raises(ClipError, match="8K"):
        decode_file(path)


def test_image_above_the_pixel_limit_is_rejected():
    Image.new("1", (12_000, 11_000)).save("a.png")
    with pytest.raises(ClipError, match="megapixels"):
        decode_file("a.png")


@pytest.mark.parametrize(
    "content",
    [
        "<html>Not found</html>",
        "ffconcat version 1.0\nfile segment.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\nsegment.ts\n#EXT-X-ENDLIST\n",
    ],
)
@pytest.mark.parametrize("filename", ["a.mp4", "a.m3u8"])
def test_html_and_playlists_are_rejected(content, filename):
    write_timecoded_clip("segment.ts")
    Path(filename).write_text(content)
    with pytest.raises(ClipError, match="not a video"):
        decode_file(filename)


def test_stalled_decoder_times_out_and_the_next_clip_is_decoded(blocking_request, valid_request):
    with DecoderPool(1, timeout_seconds=3) as pool:
        blocked_future = pool.submit(blocking_request)
        valid_future = pool.submit(valid_request)
        with pytest.raises(ClipError, match="no progress"):
            blocked_future.result()
        assert read_frame_numbers(valid_future.result()) == EXPECTED_FRAME_NUMBERS


def test_crashed_decoder_fails_only_its_current_clip(blocking_request, valid_request):
    existing_processes = list_decoder_processes()
    with DecoderPool(1) as pool:
        blocked_future = pool.submit(blocking_request)
        valid_future = pool.submit(valid_request)
        wait_for_decoder_process(existing_processes).send_signal(signal.SIGSEGV)
        with pytest.raises(ClipError, match="crashed"):
            blocked_future.result()
        assert read_frame_numbers(valid_future.result()) == EXPECTED_FRAME_NUMBERS
    assert list_decoder_processes() == existing_processes


def test_decoder_memory_is_bounded_over_many_clips_and_for_4k_video(valid_request):
    large_path = write_timecoded_clip(
        "4k.mp4", audio_codec=None, size=(3840, 2160), frame_numbers=range(45), codec_options={"preset": "ultrafast"}
    )
    existing_processes = list_decoder_processes()
    with DecoderPool(1) as pool:

        def measure_rss_mib(request, repeat_count):
            for _ in range(repeat_count):
                pool.submit(request).result()
            (process,) = list_decoder_processes(existing_processes)
            return process.memory_info().rss / 2**20

        initial_mib = measure_rss_mib(valid_request, 10)
        after_small_clips_mib = measure_rss_mib(valid_request, 100)
        after_large_clip_mib = measure_rss_mib(create_request(large_path), 1)
    assert after_small_clips_mib - initial_mib < 20
    assert after_large_clip_mib - after_small_clips_mib < 150  # all 45 frames would take 534 MiB
