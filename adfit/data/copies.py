"""Which ads are copies of one another, by their clips and by their words."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from torch import Tensor

from adfeat.table.ads import AdsTable
from adfeat.table.text import normalize_text
from adfeat.table.values import is_blank
from adfit.data.components import (
    BLANK_CODE,
    connect_rows,
    count_distinct_by_code,
    encode_values,
    intersect_codes,
    join_unless_chained,
)
from adfit.data.features import Inputs, StreamFeatures, take_inputs
from adfit.data.near_duplicates import cluster_near_duplicates, get_static_mask

_IGNORED_CHARACTERS = re.compile(r"""[\s!-#'-*,-/:;?\[-\]_{}¡«»¿\u2010-\u2027\u3001-\u3011・]+""")  # and punctuation

# Sizes are in UTF-8 bytes without spaces and punctuation, so that a CJK character counts as about three letters.
_MIN_PHRASE_BYTES = 12  # "[music]" and "Thank you." identify no ad
_MIN_SCRIPT_BYTES = 50  # about a dozen English words
_MIN_ADS_PER_PHRASE = 3  # more ads than this may share a phrase in a larger table
_MAX_ADS_PER_PHRASE = 8
_MAX_PHRASE_AD_FRACTION = 0.05
_SCRIPT_BYTES_PER_AD = 4  # a longer script may be shared by more ads before it counts as boilerplate
_MAX_SCRIPT_AD_FRACTION = 0.25
_MAX_CLIPLESS_PHRASE_FRACTION = 0.5


@dataclass(frozen=True)
class AdContents:
    """What identifies each ad. The strings are "" where an ad has none."""

    clip_hashes: np.ndarray
    texts: np.ndarray  # without case, spaces and punctuation
    narrations: np.ndarray
    streams: Inputs

    @classmethod
    def from_table(cls, table: AdsTable, clip_hashes: Sequence[str], streams: Inputs) -> "AdContents":
        texts = _normalize_words(table.get_strings("text"))
        return cls(np.array(clip_hashes, object), texts, _normalize_words(table.get_strings("narration")), streams)

    def take(self, rows: np.ndarray) -> "AdContents":
        streams = take_inputs(self.streams, rows)
        return AdContents(self.clip_hashes[rows], self.texts[rows], self.narrations[rows], streams)


def find_copies(contents: AdContents) -> np.ndarray:
    """Return an id for each ad, which its copies share."""
    copy_ids = connect_rows(encode_values(contents.clip_hashes), _match_clips(contents), _match_clipless_ads(contents))
    for words in (contents.narrations, contents.texts):
        copy_ids = join_unless_chained(copy_ids, _match_distinctive_words(words, copy_ids))
    return copy_ids


def _match_clips(contents: AdContents) -> np.ndarray:
    """Match clips by frames, or by audio if they have none. A static picture with other audio is another ad."""
    frames = contents.streams.get("frames")
    audio = contents.streams.get("audio")
    frame_codes = np.full(len(contents.clip_hashes), BLANK_CODE)
    if frames is not None:
        frame_codes = _cluster_stream(frames, frames.values)
    if audio is None:
        return frame_codes
    no_frames_mask = frame_codes == BLANK_CODE
    static_mask = np.zeros_like(no_frames_mask) if frames is None else _get_shared_picture_mask(frames, frame_codes)
    if not audio.presence_mask.numpy()[no_frames_mask | static_mask].any():
        return frame_codes
    audio_codes = _cluster_stream(audio, audio.values.transpose(1, 2))
    soundtrack_counts = count_distinct_by_code(np.where(audio_codes == BLANK_CODE, np.nan, audio_codes), frame_codes)
    audio_mask = no_frames_mask | (static_mask & (soundtrack_counts > 1))
    return intersect_codes(frame_codes, np.where(audio_mask, audio_codes, BLANK_CODE))


def _get_shared_picture_mask(frames: StreamFeatures, frame_codes: np.ndarray) -> np.ndarray:
    """Return which ads are in a cluster of several clips that are all static."""
    clips = frames.row_indices.numpy()
    mask = (frame_codes != BLANK_CODE) & (count_distinct_by_code(clips, frame_codes) > 1)
    distinct_clips, inverse = np.unique(clips[mask], return_inverse=True)
    moving_codes = frame_codes[mask][~get_static_mask(frames.values, distinct_clips)[inverse]]
    return mask & ~np.isin(frame_codes, moving_codes)


def _cluster_stream(features: StreamFeatures, sequences: Tensor) -> np.ndarray:
    """Return each ad's cluster of near-duplicates, or BLANK_CODE if it lacks the stream."""
    presence_mask = features.presence_mask.numpy()
    clip_codes, clips = pd.factorize(features.row_indices.numpy()[presence_mask])
    codes = np.full(len(features), BLANK_CODE)
    codes[presence_mask] = cluster_near_duplicates(features.pooled, sequences, clips)[clip_codes]
    return codes


def _match_clipless_ads(contents: AdContents) -> np.ndarray:
    """Match the ads without a clip whose words are all identical, unless most ads have them as a placeholder."""
    words = contents.texts + contents.narrations
    codes = encode_values(np.where(contents.clip_hashes == "", words, ""))
    ad_fractions = count_distinct_by_code(np.arange(len(codes)), codes) / len(codes)
    is_phrase = _count_bytes(words) < _MIN_SCRIPT_BYTES
    placeholder_mask = (ad_fractions == 1) | (is_phrase & (ad_fractions > _MAX_CLIPLESS_PHRASE_FRACTION))
    return np.where(placeholder_mask, BLANK_CODE, codes)


def _match_distinctive_words(words: np.ndarray, copy_ids: np.ndarray) -> np.ndarray:
    """Match identical `words`, unless so many otherwise different ads share them that they are boilerplate."""
    codes = encode_values(words)
    byte_counts = _count_bytes(words)
    script_limits = np.minimum(byte_counts / _SCRIPT_BYTES_PER_AD, _MAX_SCRIPT_AD_FRACTION * len(words))
    phrase_limit = np.clip(_MAX_PHRASE_AD_FRACTION * len(words), _MIN_ADS_PER_PHRASE, _MAX_ADS_PER_PHRASE)
    ad_limits = np.select(
        [byte_counts >= _MIN_SCRIPT_BYTES, byte_counts >= _MIN_PHRASE_BYTES],
        [np.maximum(script_limits, phrase_limit), phrase_limit],
    )
    return np.where(count_distinct_by_code(copy_ids, codes) <= ad_limits, codes, BLANK_CODE)


def _normalize_words(cells: np.ndarray) -> np.ndarray:
    words = ["" if is_blank(cell) else _IGNORED_CHARACTERS.sub("", normalize_text(cell)) for cell in cells]
    return np.array(words, object)


def _count_bytes(words: np.ndarray) -> np.ndarray:
    return np.array([len(value.encode(errors="replace")) for value in words])
