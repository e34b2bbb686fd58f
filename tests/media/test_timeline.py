"""Timelines with repeated timestamps."""

from fractions import Fraction

import av
import pytest

from adfeat.media.timeline import _complete_timings
from tests.media.timecoded import decode_file, read_frame_numbers, write_timecoded_clip

FRAME_NUMBERS = [*range(25), *range(25, 70, 5), 74]


def repeat_timestamps(input_path, output_path, packet_indices):
    """Remux the video, with the timestamp of the previous packet on each packet at `packet_indices`."""
    with av.open(input_path) as source, av.open(output_path, "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        previous_pts = 0
        for index, packet in enumerate(packet for packet in source.demux(video=0) if packet.size):
            if index in packet_indices:
                packet.pts = packet.dts = previous_pts
            previous_pts = packet.pts
            packet.stream = stream
            output.mux(packet)
    return output_path


@pytest.mark.parametrize("packet_indices", [[1], [10, 11, 12], [4, 9, 20]])
def test_repeated_timestamps_keep_a_variable_frame_rate(packet_indices):
    path = write_timecoded_clip("a.mkv", audio_codec=None, frame_numbers=FRAME_NUMBERS, codec_options={"bf": "0"})
    clip = decode_file(repeat_timestamps(path, "b.mkv", packet_indices))
    assert clip.duration == 3
    assert read_frame_numbers(clip) == [2, 7, 12, 17, 22, 25, 30, 35, 40, 45, 50, 55, 60, 65, 65]


@pytest.mark.parametrize(
    ("stated_pts", "expected_pts"),
    [
        ([0, 80, 80, 120], [0, 40, 80, 120]),
        ([0, 0, 0, 0], [0, 40, 80, 120]),
        ([0, 0, 40, 40, 80, 80], [0, 20, 40, 60, 80, 120]),
        ([0, 500, 500, 900], [0, 500, 540, 900]),
        ([*range(0, 2000, 40)] * 2, [*range(0, 4000, 40)]),
    ],
)
def test_frames_with_the_same_timestamp_follow_each_other(stated_pts, expected_pts):
    timings = _complete_timings([(pts, 40) for pts in stated_pts], 40, Fraction(1, 1000))
    assert [pts for pts, _ in timings] == expected_pts
