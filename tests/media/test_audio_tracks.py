"""Which of a file's audio channels are heard, and at what level."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from av.stream import Disposition

from adfeat.errors import ClipError
from adfeat.media.audio import mix_waveform
from adfeat.media.audio_selection import scan_and_decode_audio
from adfeat.media.container import MediaContainer

RATE = 48_000  # Hz
SAMPLE_COUNT = 19_200  # 10 frames at 25 Hz
FULL_SCALE = 2**31
SYNC_WORDS = {16: (0xF872, 0x4E1F), 20: (0x6F872, 0x54E1F), 24: (0x96F872, 0xA54E1F)}  # SMPTE 337, by bit depth
DOLBY_E_SYNC_WORDS = {16: 0x078E, 20: 0x0788E, 24: 0x07888E}
AC3_DATA_TYPE = 1
DOLBY_E_DATA_TYPE = 28


def generate_tone(frequency_hz, amplitude=0.2):
    return amplitude * np.sin(2 * np.pi * frequency_hz * np.arange(SAMPLE_COUNT) / RATE)


SILENCE = np.zeros(SAMPLE_COUNT)
LEFT, RIGHT, CENTER, LFE, LEFT_SURROUND, RIGHT_SURROUND = map(generate_tone, (400, 500, 1000, 50, 700, 800))
OTHER_LANGUAGE = generate_tone(2000)
SURROUND = [LEFT, RIGHT, CENTER, LFE, LEFT_SURROUND, RIGHT_SURROUND]
SURROUND_LABELS = ["FL", "FR", "FC", "LFE", "BL", "BR"]
STEREO_DOWNMIX = (LEFT + RIGHT) / 2
SURROUND_DOWNMIX = STEREO_DOWNMIX + CENTER / 2**0.5 + (LEFT_SURROUND + RIGHT_SURROUND) / 8**0.5  # ITU-R BS.775


def create_frame(channels, layout):
    samples = np.round(np.transpose(channels) * FULL_SCALE).astype(np.int32).reshape(1, -1)
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), "s32", layout)
    frame.sample_rate = RATE
    frame.pts = 0
    return frame


def write_tracks(filename, tracks, layouts=None, stream_fields=()):
    """Write one stream for each list of channels in `tracks`. Without `layouts`, the channels have no labels."""
    layouts = layouts or [f"{len(channels)} channels" for channels in tracks]
    with av.open(filename, "w") as output:
        if filename.endswith(".mxf"):  # the format requires video
            video_stream = output.add_stream("mpeg2video", 25, width=32, height=32)
        streams = [output.add_stream("pcm_s24le", RATE, layout=layout) for layout in layouts]
        for stream, fields in zip(streams, stream_fields):
            stream.disposition = fields.get("disposition", 0)
            stream.metadata.update(fields.get("metadata", {}))
        if filename.endswith(".mxf"):
            for _ in range(10):
                output.mux(video_stream.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8), "rgb24")))
            output.mux(video_stream.encode(None))
        for stream, channels, layout in zip(streams, tracks, layouts):
            output.mux(stream.encode(create_frame(channels, layout)) + stream.encode(None))
    return filename


def write_mono_tracks(filename, channels, layouts=None):
    return write_tracks(filename, [[channel] for channel in channels], layouts)


def read_audio(path):
    """Return the waveform at RATE, and the notes."""
    with MediaContainer(str(Path(path).resolve()), lambda: None) as container:
        tracks = scan_and_decode_audio(container)
    return mix_waveform(tracks, tracks[0].segments[0].start_seconds, SAMPLE_COUNT / RATE, RATE), container.notes


def assert_waveform(path, expected_waveform):
    np.testing.assert_allclose(read_audio(path)[0], expected_waveform, atol=1e-4)


def measure_amplitude(waveform, frequency_hz):
    """Return the amplitude of one frequency in the second half, which excludes a codec's delay."""
    samples = waveform[SAMPLE_COUNT // 2 :]
    return 2 * abs(np.mean(samples * np.exp(2j * np.pi * frequency_hz * np.arange(len(samples)) / RATE)))


def build_bursts(payloads, bit_depth, data_type, period_samples, channel_count=2):
    """Return channels with one SMPTE 337 burst for each list of words in `payloads`."""
    words = np.zeros(SAMPLE_COUNT * channel_count, np.int64)
    for start, payload in zip(range(32, len(words) - period_samples, period_samples * channel_count), payloads):
        burst = [
            *SYNC_WORDS[bit_depth],
            data_type << (bit_depth - 16),
            len(payload) * bit_depth % 2**bit_depth,
            *payload,
        ]
        words[start : start + len(burst)] = burst
    samples = (words << (32 - bit_depth)).astype(np.uint32).view(np.int32) / FULL_SCALE
    return list(samples.reshape(-1, channel_count).T)


def build_random_bursts(bit_depth, data_type=DOLBY_E_DATA_TYPE):
    return build_bursts(np.random.default_rng(0).integers(2**bit_depth, size=(10, 3644)), bit_depth, data_type, 1920)


def encode_packets(codec_name, channels, layout):
    codec = av.CodecContext.create(codec_name, "w")
    codec.sample_rate = RATE
    codec.layout = layout
    codec.format = "fltp"
    codec.options = {"flags": "+bitexact"}
    return [bytes(packet) for packet in codec.encode(create_frame(channels, layout)) + codec.encode(None)]


@pytest.mark.parametrize("filename", ["a.mkv", "a.mxf", "a.wav", "a.mov"])
@pytest.mark.parametrize("extra_channels", [[], [OTHER_LANGUAGE, OTHER_LANGUAGE]], ids=["6", "8"])
def test_surround_without_a_layout_keeps_its_center_channel(filename, extra_channels):
    assert_waveform(write_tracks(filename, [SURROUND + extra_channels]), SURROUND_DOWNMIX)


@pytest.mark.parametrize(
    ("channels", "expected_waveform"),
    [
        pytest.param([*SURROUND, LEFT, RIGHT], SURROUND_DOWNMIX, id="5.1 and stereo"),
        pytest.param([LEFT, RIGHT, *SURROUND], STEREO_DOWNMIX, id="stereo and 5.1"),
        pytest.param([LEFT, CENTER, RIGHT, LEFT_SURROUND, RIGHT_SURROUND, LFE], SURROUND_DOWNMIX, id="film order"),
        pytest.param([SILENCE, SILENCE, CENTER, SILENCE, SILENCE, SILENCE], CENTER / 2**0.5, id="only dialogue"),
        pytest.param([*SURROUND[:3], OTHER_LANGUAGE / 10, *SURROUND[4:]], SURROUND_DOWNMIX, id="unfiltered LFE"),
        pytest.param([LEFT, RIGHT, *[OTHER_LANGUAGE] * 6], STEREO_DOWNMIX, id="four pairs"),
        pytest.param([SILENCE, SILENCE, LEFT, RIGHT, OTHER_LANGUAGE, OTHER_LANGUAGE], STEREO_DOWNMIX, id="empty pair"),
    ],
)
def test_unlabeled_channels_give_the_first_audible_mix(channels, expected_waveform):
    assert_waveform(write_mono_tracks("a.mxf", channels), expected_waveform)
    assert_waveform(write_mono_tracks("a.mov", channels, ["mono"] * len(channels)), expected_waveform)
    assert_waveform(write_tracks("a.mkv", [channels]), expected_waveform)
    pairs = [channels[index : index + 2] for index in range(0, len(channels), 2)]
    assert_waveform(write_tracks("pairs.mov", pairs, ["stereo"] * len(pairs)), expected_waveform)


@pytest.mark.parametrize(
    ("channels", "labels", "expected_waveform", "expected_note"),
    [
        ([*SURROUND, LEFT, RIGHT], [*SURROUND_LABELS, "DL", "DR"], SURROUND_DOWNMIX, "tracks 1-6 of 8"),
        ([*SURROUND, LEFT, RIGHT], [*SURROUND_LABELS, "FL", "FR"], SURROUND_DOWNMIX, "tracks 1-6 of 8"),
        ([LEFT, RIGHT, *SURROUND], ["DL", "DR", *SURROUND_LABELS], STEREO_DOWNMIX, "tracks 1-2 of 8"),
        ([LEFT, RIGHT, OTHER_LANGUAGE], ["FL", "FR", "mono"], STEREO_DOWNMIX, "tracks 1-2 of 3"),
    ],
)
def test_labeled_tracks_give_one_mix_and_a_note(channels, labels, expected_waveform, expected_note):
    path = write_mono_tracks("a.mov", channels, labels)
    assert_waveform(path, expected_waveform)
    assert read_audio(path)[1] == [f"read audio {expected_note}"]


@pytest.mark.parametrize(
    "stream_fields",
    [
        [{"disposition": Disposition.visual_impaired | Disposition.default}, {}],
        [{"metadata": {"title": "Audio Description"}}, {}],
        [{"metadata": {"language": "fra"}}, {"metadata": {"language": "eng"}, "disposition": Disposition.default}],
        [{}, {"disposition": Disposition.default}],
    ],
)
def test_main_stream_is_preferred_to_an_earlier_one(stream_fields):
    assert_waveform(
        write_tracks("a.mkv", [[OTHER_LANGUAGE] * 2, [LEFT, RIGHT]], stream_fields=stream_fields), STEREO_DOWNMIX
    )


def test_silent_surround_stream_is_skipped():
    assert_waveform(write_tracks("a.mov", [[SILENCE] * 6, [LEFT, RIGHT]], ["5.1", "stereo"]), STEREO_DOWNMIX)


def test_silent_file_gives_silence_and_no_note():
    waveform, notes = read_audio(write_mono_tracks("a.mxf", [SILENCE] * 4))
    assert not waveform.any()
    assert notes == []


@pytest.mark.parametrize("bit_depth", SYNC_WORDS)
def test_bursts_before_the_pcm_mix_are_not_heard(bit_depth):
    channels = [*build_random_bursts(bit_depth), LEFT, RIGHT]
    assert_waveform(write_mono_tracks("a.mxf", channels), STEREO_DOWNMIX)
    assert_waveform(write_tracks("a.wav", [channels], ["quad"]), STEREO_DOWNMIX)


@pytest.mark.parametrize(("bit_depth", "data_type"), [(16, 28), (20, 28), (24, 28), (24, 27)])
def test_file_with_only_undecodable_bursts_is_rejected(bit_depth, data_type):
    path = write_mono_tracks("a.mxf", [SILENCE, SILENCE, *build_random_bursts(bit_depth, data_type)])
    with pytest.raises(ClipError, match="Dolby E or other SMPTE 337"):
        read_audio(path)


def test_file_with_only_ac3_bursts_is_decoded():
    payloads = [np.frombuffer(packet, ">u2") for packet in encode_packets("ac3", [CENTER, CENTER], "stereo")]
    waveform, _ = read_audio(write_mono_tracks("a.mxf", build_bursts(payloads, 16, AC3_DATA_TYPE, 1536)))
    assert measure_amplitude(waveform, 1000) == pytest.approx(0.2, rel=0.1)


@pytest.mark.parametrize("bit_depth", SYNC_WORDS)
def test_file_with_only_dolby_e_bursts_is_decoded(bit_depth):
    """FFmpeg has no encoder, so each frame has only metadata: 5.1 plus stereo at 25 Hz, with every channel empty."""
    word_count = 40
    metadata = f"0000{word_count:010b}" + "0" * 6 + "0011" * 2
    metadata = metadata.ljust((word_count + 20) * bit_depth, "0")
    metadata_words = [int(metadata[start : start + bit_depth], 2) for start in range(0, len(metadata), bit_depth)]
    payloads = [[DOLBY_E_SYNC_WORDS[bit_depth], *metadata_words]] * 10
    _, notes = read_audio(write_mono_tracks("a.mxf", build_bursts(payloads, bit_depth, DOLBY_E_DATA_TYPE, 1920)))
    assert notes == ["decoded Dolby E from SMPTE 337 bursts"]


def test_sync_words_in_ordinary_audio_are_not_bursts():
    noise = np.random.default_rng(0).integers(-20_000, 20_000, SAMPLE_COUNT)
    noise[100::500] = SYNC_WORDS[16][1]
    noise[1000:1002] = 0, SYNC_WORDS[16][1]
    assert_waveform(write_mono_tracks("a.wav", [noise / 2**15]), noise / 2**15)


def build_dual_mono_frame(main_packet, sub_packet):
    """Return an ADTS frame with channel_configuration 0 and the single channel element of each mono packet."""
    bits = ""
    for instance_tag, packet in enumerate([main_packet, sub_packet]):
        packet_bits = "".join(f"{byte:08b}" for byte in packet)
        bits += f"000{instance_tag:04b}" + packet_bits.rstrip("0").removesuffix("111")[7:]  # 111 ends a frame
    payload = np.packbits([int(bit) for bit in bits + "111"]).tobytes()
    return (0xFFF14C00001FFC | (len(payload) + 7) << 13).to_bytes(7) + payload


def test_dual_mono_broadcast_gives_the_main_language():
    frames = map(build_dual_mono_frame, *(encode_packets("aac", [tone], "mono") for tone in (CENTER, OTHER_LANGUAGE)))
    with av.open("a.ts", "w") as output:
        stream = output.add_stream("aac", RATE, layout="stereo")
        for index, frame in enumerate(frames):
            packet = av.Packet(frame)
            packet.stream = stream
            packet.time_base = Fraction(1024, RATE)
            packet.pts = index
            output.mux(packet)
    waveform, notes = read_audio("a.ts")
    assert measure_amplitude(waveform, 1000) == pytest.approx(0.2, rel=0.1)
    assert measure_amplitude(waveform, 2000) < 0.002
    assert notes == ["read the main language of dual-mono audio"]


@pytest.mark.parametrize("right_channel", [CENTER, 0.7 * CENTER + 0.3 * RIGHT], ids=["fully", "mostly"])
def test_out_of_phase_stereo_gives_the_in_phase_downmix(right_channel):
    expected_waveform = (CENTER + right_channel) / 2
    assert_waveform(write_tracks("a.wav", [[CENTER, -right_channel]], ["stereo"]), expected_waveform)
    assert_waveform(write_mono_tracks("a.mxf", [CENTER, -right_channel]), expected_waveform)


def test_in_phase_tone_before_out_of_phase_stereo_is_kept():
    signs = np.repeat([1, 0, -1], [9000, 1200, 9000])
    assert_waveform(write_tracks("a.wav", [[CENTER * abs(signs), CENTER * signs]]), CENTER * abs(signs))


@pytest.mark.parametrize("frequency_hz", [500, RATE / 61 + 400])  # the second is an alias of LEFT in the subsample
def test_wide_stereo_is_not_changed(frequency_hz):
    right_channel = -0.2 * LEFT - generate_tone(frequency_hz)
    assert_waveform(write_tracks("a.wav", [[LEFT, right_channel]]), (LEFT + right_channel) / 2)


@pytest.mark.parametrize(
    ("gains", "expected_gain"),
    [((0, 0, 1, 0, 0, 0), 0.5**0.5), ((0, 0, 1, 1), 1), ((1, -1), 1)],
    ids=["5.1 with only dialogue", "second pair", "out of phase"],
)
def test_line_up_tone_on_every_channel_does_not_affect_the_mix(gains, expected_gain):
    tone = np.tile(generate_tone(1000), 25)  # 10 s
    programme = np.random.default_rng(0).normal(0, 0.05, 6 * SAMPLE_COUNT)
    path = write_tracks("a.mkv", [[np.concatenate([tone, gain * programme]) for gain in gains]])
    with MediaContainer(str(Path(path).resolve()), lambda: None) as container:
        tracks = scan_and_decode_audio(container)
    waveform = mix_waveform(tracks, len(tone) / RATE, len(programme) / RATE, RATE)
    assert waveform[SAMPLE_COUNT:].std() == pytest.approx(0.05 * expected_gain, rel=0.05)
