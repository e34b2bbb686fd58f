"""Cutting leader and tail, by detection and by the request's start and end."""

from fractions import Fraction

import numpy as np
import pytest
import soundfile

from adfeat.errors import ClipError
from adfeat.media import nvdec, read
from adfeat.media.clip import SAMPLE_RATE, DecodeRequest
from adfeat.media.protocol import NvdecStatus
from tests.media.programme import deliveries as parts
from tests.media.programme.deliveries import AD, BARS, BLACK, SLATE, Segment, create_black, join_audio, write_delivery
from tests.media.test_formats import import_decord_backend
from tests.media.timecoded import decode_file, read_frame_numbers

NOISY_BLACK = Segment(parts.draw_noisy_black, parts.synthesize_hiss, 1)
LOGO = Segment(parts.draw_logo, parts.synthesize_silence, 1)
POP = Segment(parts.draw_black, parts.synthesize_pop, 2)
SILENT_BARS = BARS._replace(synthesize=parts.synthesize_silence)

LEADERS_AND_TAILS = {
    "single frames": ([create_black(0.1)], [create_black(0.1)]),
    "raised noisy black": ([NOISY_BLACK], [NOISY_BLACK]),
    "bars without black": ([BARS], [BARS]),
    "interrupted tone": ([Segment(parts.draw_bars, parts.synthesize_interrupted_tone, 3), BLACK], []),
    "silent bars": ([BLACK, SILENT_BARS, BLACK], [BLACK, SILENT_BARS]),
    "bars and slate": ([BARS, SLATE, BLACK], [BLACK, BARS, SLATE]),
    "slate before bars": ([SLATE, BARS, BLACK], []),
    "tone over the slate": ([BARS, SLATE._replace(synthesize=parts.synthesize_tone), BLACK], []),
    "slate alone": ([SLATE, BLACK], []),
    "silent countdown": ([Segment(parts.draw_countdown, parts.synthesize_silence, 3), BLACK], []),
    "countdown with pips": ([Segment(parts.draw_countdown, parts.synthesize_pips, 2), POP], []),
    "sync pops": ([BLACK, POP], [BLACK, POP]),
}
UNCUT_PROGRAMMES = {
    "quiet opening": [Segment(parts.draw_footage, parts.synthesize_silence, 1), BLACK, AD],
    "slow quiet opening": [Segment(parts.draw_slow_pan, parts.synthesize_silence, 3), BLACK, AD],
    "dim quiet opening": [Segment(parts.draw_dim_footage, parts.synthesize_silence, 1), AD],
    "black with audio": [AD._replace(draw=parts.draw_black), AD, AD._replace(draw=parts.draw_black)],
    "black with a tone": [Segment(parts.draw_black, parts.synthesize_tone, 1), AD],
    "black with pips": [Segment(parts.draw_black, parts.synthesize_pips, 3), AD],
    "bars with programme audio": [AD._replace(draw=parts.draw_bars), AD],
    "graphic that fades out": [Segment(parts.draw_fading_slate, parts.synthesize_silence, 2.5), AD],
    "graphic without black": [SLATE, SLATE, AD],
    "logo on black": [LOGO, BLACK, AD, BLACK, LOGO],
    "end card after black": [AD, BLACK, SLATE],
    "black throughout": [BLACK, BLACK],
    "bars throughout": [BARS, BLACK],
}


def decode_programme(path, *arguments, **request_fields):
    return decode_file(path, *arguments, isolate_programme=True, **request_fields)


def get_span(clip):
    return clip.adjustments.start, clip.adjustments.end


@pytest.fixture(scope="module")
def original_clip(tmp_path_factory):
    return decode_programme(write_delivery(tmp_path_factory.mktemp("programme") / "original.mov", [AD]))


@pytest.fixture(scope="module")
def padded_path(tmp_path_factory):
    return write_delivery(tmp_path_factory.mktemp("programme") / "padded.mov", [BARS, SLATE, BLACK, AD, BLACK])


@pytest.mark.parametrize("name", LEADERS_AND_TAILS)
def test_padded_copy_decodes_as_the_original(name, original_clip):
    leader, tail = LEADERS_AND_TAILS[name]
    clip = decode_programme(write_delivery("a.mov", [*leader, AD, *tail]))
    leader_seconds = sum(segment.seconds for segment in leader)
    assert get_span(clip) == pytest.approx((leader_seconds, leader_seconds + AD.seconds))
    assert clip.duration == AD.seconds
    assert np.array_equal(clip.frames, original_clip.frames)
    assert np.allclose(clip.waveform, original_clip.waveform)


@pytest.mark.parametrize("name", UNCUT_PROGRAMMES)
def test_programme_that_resembles_a_leader_is_not_cut(name):
    segments = UNCUT_PROGRAMMES[name]
    clip = decode_programme(write_delivery("a.mov", segments))
    assert get_span(clip) == (0, sum(segment.seconds for segment in segments))


@pytest.mark.parametrize(
    ("segments", "expected_span"),
    [([BLACK, AD, BLACK], (1, 4)), ([BARS, BLACK, SLATE, BLACK, AD], (4, 7)), ([SLATE, BLACK, AD], (0, 5))],
)
def test_file_without_audio_loses_a_slate_only_after_bars(segments, expected_span):
    assert get_span(decode_programme(write_delivery("a.mov", segments, has_audio=False))) == expected_span


def test_end_card_before_the_bars_of_a_tail_is_kept():
    assert get_span(decode_programme(write_delivery("a.mov", [AD, create_black(0.6), SLATE, BARS]))) == (0, 4.6)


def test_leader_does_not_hide_the_truncation_of_a_stream():
    path = write_delivery("a.mpg", [BARS._replace(seconds=5), BLACK, AD], codecs=("mpeg1video", "mp2"), frame_rate=25)
    with pytest.raises(ClipError, match=r"truncated: it has 3\.\d s of the 6 s"):
        decode_programme(path, expected_seconds=6)


@pytest.mark.parametrize(("filename", "codecs"), [("a.mp4", ("libx264", "aac")), ("a.mpg", ("mpeg1video", "mp2"))])
def test_lossy_audio_and_sequential_decoding_keep_the_boundaries(filename, codecs):
    clip = decode_programme(write_delivery(filename, [BARS, BLACK, AD, BLACK], codecs=codecs, frame_rate=25))
    assert get_span(clip) == (2, 5)
    assert read_frame_numbers(clip) == [5 * index + 3 for index in range(15)]


@pytest.mark.parametrize("leader_frame_count", [0, 1, 2])
def test_rounded_timestamps_and_the_originals_own_black_do_not_shift_the_samples(leader_frame_count):
    frame_rate = Fraction(30_000, 1001)
    segments = [create_black((leader_frame_count + 2) / frame_rate), AD._replace(seconds=30 / frame_rate)]
    clip = decode_programme(write_delivery("a.mkv", segments, frame_rate=frame_rate))
    assert read_frame_numbers(clip) == [2 * index + 2 for index in range(15)]


@pytest.mark.parametrize(
    "request_fields",
    [{"decode_audio": False, "frame_count": 2}, {"decode_video": False, "sample_rate": 16_000}, {"frame_count": 40}],
)
def test_adjustments_do_not_depend_on_the_requested_outputs(request_fields, padded_path):
    clip = read.read_clip(DecodeRequest(str(padded_path), **request_fields))
    assert clip.adjustments == decode_programme(padded_path).adjustments


def test_nvdec_and_decord_find_the_same_programme(padded_path, original_clip):
    decoder = nvdec.NvdecDecoder(None)
    assert np.array_equal(decode_programme(padded_path, decoder.decode_video).frames, original_clip.frames)
    assert decoder.pop_report().status == NvdecStatus.DECODED
    assert get_span(decode_programme(padded_path, import_decord_backend())) == (3, 6)


def test_nvdec_mismatch_in_the_first_pass_is_reported(padded_path, monkeypatch):
    differences = iter(["frame 0 differs", None])
    monkeypatch.setattr(nvdec, "_describe_difference", lambda *_: next(differences))
    decoder = nvdec.NvdecDecoder(None)
    decode_programme(padded_path, decoder.decode_video)
    assert decoder.pop_report().status == NvdecStatus.MISMATCH


@pytest.mark.parametrize(
    ("request_fields", "expected_span"),
    [
        ({"start_seconds": 0}, (0, 6)),
        ({"start_seconds": 3.55}, (3.55, 6)),
        ({"end_seconds": 7.05}, (3, 7)),
        ({"end_seconds": 2}, (0, 2)),
    ],
)
def test_start_and_end_each_replace_detection_at_their_own_end(request_fields, expected_span, padded_path):
    assert get_span(decode_programme(padded_path, **request_fields)) == pytest.approx(expected_span)


def test_start_and_end_apply_without_isolating_the_programme(padded_path):
    clip = decode_file(padded_path, start_seconds=3, end_seconds=6)
    assert read_frame_numbers(clip) == [2 * index + 2 for index in range(15)]
    assert np.array_equal(clip.waveform, join_audio([AD]))


@pytest.mark.parametrize(("start", "end"), [(-1, 2), (7, 7.05), (3, 2), (1, 9), (float("nan"), 2)])
def test_span_outside_the_file_is_rejected_with_its_values(start, end, padded_path):
    with pytest.raises(ClipError, match=f"start={start} s and end={end} s .* 7.00 s"):
        decode_programme(padded_path, start_seconds=start, end_seconds=end)


def test_invalid_audio_fails_only_a_request_for_audio(padded_path, monkeypatch):
    scan_and_decode_audio = read._scan_and_decode_audio

    def reject_audio(container, *arguments):
        if scan_and_decode_audio(container, *arguments):
            raise ClipError("its audio is invalid")
        return []

    monkeypatch.setattr(read, "_scan_and_decode_audio", reject_audio)
    clip = decode_programme(padded_path, decode_audio=False)
    assert clip.duration == 7
    assert "audio cannot be read" in clip.adjustments.notes[-1]
    with pytest.raises(ClipError, match="its audio is invalid"):
        decode_programme(padded_path)


@pytest.mark.parametrize(
    ("segments", "expected_span"),
    [
        ([BARS._replace(seconds=3), NOISY_BLACK, AD, BLACK, BARS._replace(seconds=3)], (4, 7)),
        ([BARS, BLACK, AD], (0, 5)),  # too short for a line-up tone
        ([BARS._replace(seconds=9), AD._replace(seconds=1), BLACK, AD], (0, 14)),  # the tone is part of the programme
        ([BLACK, BARS._replace(seconds=3)], (0, 4)),
        ([BLACK, BLACK], (0, 2)),
    ],
)
def test_audio_file_loses_only_silence_and_separate_line_up_tone(segments, expected_span):
    soundfile.write("a.wav", join_audio(segments), SAMPLE_RATE)
    clip = decode_programme("a.wav")
    assert get_span(clip) == pytest.approx(expected_span, abs=0.001)
    assert len(clip.waveform) == round(clip.duration * SAMPLE_RATE)
