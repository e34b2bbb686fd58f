"""SMPTE 337 bursts: compressed audio, such as Dolby E, that is stored as if it were PCM samples."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import av
import numpy as np

# Words are left-justified in 32 bits. A preamble has the sync words Pa and Pb, the data type Pc and the length Pd.
_CONTAINER_BITS = 32
_SYNC_WORDS = {16: (0xF8720000, 0x4E1F0000), 20: (0x6F872000, 0x54E1F000), 24: (0x96F87200, 0xA54E1F00)}  # by bit depth
_SYNC_SAMPLES = np.array(list(_SYNC_WORDS.values()), np.uint32).view(np.int32) / 2 ** (_CONTAINER_BITS - 1)
_PREAMBLE_WORD_COUNT = 4
_DATA_TYPE_SHIFT = 16
_DATA_TYPE_MASK = 0x1F
_CODEC_NAMES = {1: "ac3", 16: "eac3", 28: "dolby_e"}  # by data type (SMPTE 338)
_MIN_BURST_COUNT = 3
_MAX_BURST_PERIOD_SAMPLES = 8192


def has_bursts(chunks: Sequence[np.ndarray]) -> bool:
    """Return whether one channel's samples have a sync word after zero padding several times in quick succession."""
    sync_indices: list[int] = []
    offset = 0
    for chunk in chunks:
        zero_mask = chunk == 0
        onset_indices = np.flatnonzero(zero_mask[:-1] > zero_mask[1:]) + 1
        sync_indices.extend(offset + onset_indices[np.isin(chunk[onset_indices], _SYNC_SAMPLES)])
        offset += len(chunk)
    period_count = _MIN_BURST_COUNT - 1
    spans = np.subtract(sync_indices[period_count:], sync_indices[:-period_count])
    return bool((spans <= period_count * _MAX_BURST_PERIOD_SAMPLES).any())


def extract_packets(samples: np.ndarray, start_seconds: float, sample_rate: int) -> dict[str, list[Any]]:
    """Return the payloads of the bursts as packets, by the name of their codec. Unknown data types are omitted.

    Args:
        samples: (channels, samples) float32: a pair of channels, or one if the bursts are in subframe mode.
        start_seconds: The time of the first sample.
        sample_rate: The sample rate, in Hz.
    """
    words = (samples.T.ravel() * np.float32(2 ** (_CONTAINER_BITS - 1))).astype(np.int64).astype(np.uint32)
    last_index = len(words) - _PREAMBLE_WORD_COUNT
    packets_by_codec: dict[str, list[Any]] = {}
    for bit_depth, (first_sync_word, second_sync_word) in _SYNC_WORDS.items():
        sync_mask = (words[:last_index] == first_sync_word) & (words[1 : last_index + 1] == second_sync_word)
        for index in np.flatnonzero(sync_mask).tolist():
            _, _, burst_info, length_code = words[index : index + _PREAMBLE_WORD_COUNT].tolist()
            codec_name = _CODEC_NAMES.get(burst_info >> _DATA_TYPE_SHIFT & _DATA_TYPE_MASK)
            word_count = -(-(length_code >> (_CONTAINER_BITS - bit_depth)) // bit_depth)
            if codec_name is None or not word_count:
                continue
            packet: Any = av.Packet(_serialize_words(words[index + _PREAMBLE_WORD_COUNT :][:word_count], bit_depth))
            packet.time_base = Fraction(1, sample_rate)
            packet.pts = round(start_seconds * sample_rate) + index // len(samples)
            packets_by_codec.setdefault(codec_name, []).append(packet)
    return packets_by_codec


def _serialize_words(words: np.ndarray, bit_depth: int) -> bytes:
    """Return the words as FFmpeg's decoders expect them: big-endian, each padded to whole bytes."""
    word_bytes = words.astype(">u4").view(np.uint8).reshape(len(words), -1)
    return word_bytes[:, : -(-bit_depth // 8)].tobytes()
