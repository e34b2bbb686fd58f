"""Transport streams: changes of PID, multiplexes, and truncation."""

from itertools import chain, zip_longest
from pathlib import Path

import numpy as np
import pytest

from adfeat.errors import ClipError
from adfeat.media import container
from tests.media.timecoded import (
    EXPECTED_FRAME_NUMBERS,
    TONE,
    TS_PACKET_BYTES,
    decode_file,
    draw_noisy_frame,
    measure_tone,
    read_frame_numbers,
    write_timecoded_clip,
)

EXPECTED_TONE = pytest.approx(TONE, abs=0.06)
PAT_PID = 0
VIDEO_PID = 0x100
AUDIO_PID = 0x101
PMT_PID = 0x1000
OTHER_PIDS = {"mpegts_start_pid": "512"}
OTHER_SERVICE = {**OTHER_PIDS, "mpegts_service_id": "2", "mpegts_pmt_start_pid": "4097"}
VIDEO_CODECS = ["mpeg2video", "libx264", "libx265"]
CRC_POLYNOMIAL = 0x104C11DB7


def write_packets(**settings):
    """Return the transport packets of a new timecoded clip."""
    settings = {"audio_codec": "mp2", "video_codec": "mpeg2video", **settings}
    content = write_timecoded_clip("part.ts", **settings).read_bytes()
    return [content[start : start + TS_PACKET_BYTES] for start in range(0, len(content), TS_PACKET_BYTES)]


def write_part(start_frame, end_frame, **settings):
    return write_packets(frame_numbers=range(start_frame, end_frame), audio_start_seconds=start_frame / 25, **settings)


def save_packets(packets):
    Path("a.ts").write_bytes(b"".join(packets))
    return "a.ts"


def get_pid(packet):
    return int.from_bytes(packet[1:3]) & 0x1FFF


def replace_section(packet, section):
    """Return a PAT or PMT packet with another section, whose length and CRC are computed."""
    section = section[:1] + (0xB000 | len(section) + 1).to_bytes(2) + section[3:]
    crc = 0xFFFFFFFF
    for byte in section:
        crc ^= byte << 24
        for _ in range(8):
            crc = crc << 1 ^ (CRC_POLYNOMIAL if crc >> 31 else 0)
    return (packet[:5] + section + crc.to_bytes(4)).ljust(TS_PACKET_BYTES, b"\xff")


def move_pid(packets, old_pid, new_pid):
    """Yield the packets with one elementary stream under another PID."""
    for packet in packets:
        if get_pid(packet) == old_pid:
            yield packet[:1] + (int.from_bytes(packet[1:3]) - old_pid + new_pid).to_bytes(2) + packet[3:]
        elif get_pid(packet) == PMT_PID:
            section = packet[5 : 4 + packet[7]]
            old_entry, new_entry = ((0xE000 | pid).to_bytes(2) for pid in (old_pid, new_pid))
            yield replace_section(packet, section.replace(old_entry, new_entry))
        else:
            yield packet


def build_multiplex(first_packets, second_packets):
    """Interleave two services, with a PAT that also lists a third that has no packets."""
    entries = bytes.fromhex("0003f002 0001f000 0002f001")
    packets = chain.from_iterable(zip_longest(first_packets, [p for p in second_packets if get_pid(p) != PAT_PID]))
    return [
        replace_section(packet, packet[5:13] + entries) if get_pid(packet) == PAT_PID else packet
        for packet in filter(None, packets)
    ]


def assert_complete_clip(path):
    clip = decode_file(path, isolate_programme=False)
    assert read_frame_numbers(clip) == EXPECTED_FRAME_NUMBERS
    assert measure_tone(clip) == EXPECTED_TONE


@pytest.mark.parametrize(
    "settings",
    [
        {"container_options": OTHER_PIDS},
        {"container_options": {**OTHER_PIDS, "tables_version": "1"}, "start_seconds": 3600},
        {"container_options": OTHER_PIDS, "audio_codec": "ac3"},
        {"container_options": OTHER_SERVICE},
    ],
    ids=["same version", "new version and clock", "new audio codec", "new service"],
)
def test_capture_continues_after_a_change_of_both_pids(settings):
    assert_complete_clip(save_packets(write_part(0, 20) + write_part(20, 75, **settings)))


@pytest.mark.parametrize("pid", [VIDEO_PID, AUDIO_PID])
def test_capture_continues_after_a_change_of_one_pid(pid):
    assert_complete_clip(save_packets([*write_part(0, 20), *move_pid(write_part(20, 75), pid, 0x300)]))


def test_part_with_other_pids_is_read_in_order_above_the_packet_cache_limit(monkeypatch):
    monkeypatch.setattr(container, "_MAX_CACHED_PACKET_BYTES", 100)
    middle_packets = write_part(20, 50, container_options=OTHER_PIDS)
    assert_complete_clip(save_packets(write_part(0, 20) + middle_packets + write_part(50, 75)))


def test_change_of_video_codec_is_rejected():
    path = save_packets(write_part(0, 20) + write_part(20, 75, container_options=OTHER_PIDS, video_codec="libx264"))
    with pytest.raises(ClipError, match="partly mpeg2video and partly h264"):
        decode_file(path)


def test_multiplex_gives_the_picture_and_sound_of_its_widest_programme():
    one_seg_packets = write_packets(size=(64, 48), track_gains=(2,))
    path = save_packets(build_multiplex(one_seg_packets, write_packets(container_options=OTHER_SERVICE)))
    assert_complete_clip(path)
    with container.MediaContainer(path, lambda: None) as multiplex:
        (note,) = multiplex.notes
    assert note.startswith("read programme 2")


def test_programme_without_audio_does_not_take_that_of_another():
    second_packets = write_packets(container_options=OTHER_SERVICE, audio_codec=None)
    assert decode_file(save_packets(build_multiplex(write_packets(video_codec=None), second_packets))).waveform is None


def test_programme_that_was_not_recorded_is_skipped():
    tables = [packet for packet in write_packets(size=(256, 144)) if get_pid(packet) not in (VIDEO_PID, AUDIO_PID)]
    assert_complete_clip(save_packets(build_multiplex(tables, write_packets(container_options=OTHER_SERVICE))))


def write_noisy_packets(video_codec="mpeg2video"):
    """Return the packets of a clip of 1 s, and the index of each picture's first packet."""
    codec_options = {"preset": "ultrafast", "crf": "10", "bf": "0"} if video_codec.startswith("lib") else {}
    settings = {"video_codec": video_codec, "codec_options": codec_options}
    packets = write_packets(audio_codec=None, draw_frame=draw_noisy_frame, frame_numbers=range(25), **settings)
    return packets, [index for index, packet in enumerate(packets) if packet[1:3] == (0x4000 | VIDEO_PID).to_bytes(2)]


@pytest.mark.parametrize("video_codec", VIDEO_CODECS)
def test_stream_that_ends_inside_a_picture_is_rejected_unless_it_has_the_expected_duration(video_codec):
    packets, picture_starts = write_noisy_packets(video_codec)
    path = save_packets(packets[: picture_starts[-1] + 3])
    for expected_seconds in (None, 1.8):
        with pytest.raises(ClipError, match=r"truncated.*middle of a picture"):
            decode_file(path, expected_seconds=expected_seconds)
    assert decode_file(path, expected_seconds=1, frame_count=5).duration == pytest.approx(1, abs=0.05)


def test_stream_that_ends_inside_a_picture_after_a_change_of_pid_is_rejected():
    packets, picture_starts = write_noisy_packets()
    last_part = move_pid(packets[: picture_starts[9] + 3], VIDEO_PID, 0x300)
    with pytest.raises(ClipError, match="middle of a picture"):
        decode_file(save_packets([*packets, *last_part]))


def test_stream_is_accepted_only_if_it_is_cut_between_pictures():
    packets, picture_starts = write_noisy_packets()
    random = np.random.default_rng(0)
    for picture_index in random.integers(5, 24, 5):
        content = b"".join(packets[: picture_starts[picture_index]])
        assert decode_file(save_packets([content])).duration == picture_index / 25
        next_picture = b"".join(packets[picture_starts[picture_index] :][:5])
        with pytest.raises(ClipError, match="truncated"):
            decode_file(save_packets([content, next_picture[: random.integers(1, len(next_picture))]]))


@pytest.mark.parametrize("video_codec", VIDEO_CODECS)
def test_complete_stream_that_pads_its_last_packet_with_zeros_is_accepted(video_codec):
    packets, _ = write_noisy_packets(video_codec)
    last_packet = packets[-1]
    header = last_packet[:3] + bytes([last_packet[3] & ~0x20])
    packets[-1] = (header + last_packet[5 + last_packet[4] :]).ljust(TS_PACKET_BYTES, b"\0")
    assert decode_file(save_packets(packets)).duration == 1


@pytest.mark.parametrize(
    ("filename", "settings"),
    [
        ("a.ts", {"start_seconds": 3600}),
        ("a.mpg", {"video_codec": "mpeg1video", "audio_codec": "mp2"}),
        ("a.m2v", {"video_codec": "mpeg2video", "audio_codec": None}),
        ("a.ac3", {"video_codec": None, "audio_codec": "ac3"}),
    ],
)
def test_stream_far_shorter_than_the_expected_duration_is_rejected(filename, settings):
    path = write_timecoded_clip(filename, **settings)
    with pytest.raises(ClipError, match=r"truncated: it has 3\.0 s of the 15 s"):
        decode_file(path, expected_seconds=15)
    assert decode_file(path, expected_seconds=3.8, isolate_programme=False).duration == pytest.approx(3, abs=0.05)


def test_expected_duration_does_not_override_a_header():
    assert decode_file(write_timecoded_clip("a.mp4"), expected_seconds=15, isolate_programme=False).duration == 3
