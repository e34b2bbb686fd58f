"""The channels of decoded audio tracks, and their division into mixes: mono, stereo or surround sound."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from adfeat.media.audio import AudioSegment, AudioTrackDecoder
from adfeat.media.audio_layout import STEREO_ORDER, UNKNOWN_LABELS
from adfeat.media.programme.audio_events import find_line_up_mask
from adfeat.media.smpte337 import has_bursts

_DOWNMIX_LABELS = {"DL", "DR"}
_SMPTE_ORDER = ("FL", "FR", "FC", "LFE", "SL", "SR")
_FILM_ORDER = ("FL", "FC", "FR", "SL", "SR", "LFE")
_ORDERS_WITHOUT_LFE = {3: ("FL", "FR", "FC"), 5: ("FL", "FR", "FC", "SL", "SR")}  # by the channel count of one stream
_MAX_SILENT_AMPLITUDE = 10 ** (-66 / 20)  # above the dither of an empty track
_MAX_LFE_RMS_FREQUENCY_HZ = 200
_MIN_PAIR_ENERGY_RATIO = 0.1  # the channels of a stereo pair differ by less than 10 dB


@dataclass(eq=False)
class Channel:
    """One channel of a track, in the segments that have the same layout as the track's first."""

    track: AudioTrackDecoder
    index: int
    label: str  # FFmpeg's name, such as "FL"

    @property
    def segments(self) -> list[AudioSegment]:
        return [segment for segment in self.track.segments if segment.labels == self.track.segments[0].labels]

    @property
    def chunks(self) -> list[np.ndarray]:
        """Writable views of the samples."""
        return [chunk[self.index] for segment in self.segments for chunk in segment.channel_chunks]

    @cached_property
    def line_up_mask(self) -> np.ndarray | None:
        return find_line_up_mask(self.chunks, self.segments[0].sample_rate)

    @property
    def programme_chunks(self) -> list[np.ndarray]:
        """The samples without line-up tone, which a master has on every channel, including unused ones and the LFE."""
        return self.chunks if self.line_up_mask is None else [np.concatenate(self.chunks)[~self.line_up_mask]]

    @cached_property
    def is_data(self) -> bool:
        """Whether the samples are SMPTE 337 bursts, which survive only in a lossless codec."""
        return self.segments[0].is_lossless and has_bursts(self.chunks)

    @cached_property
    def is_audible(self) -> bool:
        return not self.is_data and any(is_above_silence(chunk) for chunk in self.programme_chunks)

    @cached_property
    def energy(self) -> float:
        return float(sum(np.square(chunk).sum() for chunk in self.programme_chunks))

    @cached_property
    def is_low_frequency(self) -> bool:
        """Whether the channel is audible and, like an LFE channel, has only bass."""
        if not self.is_audible:
            return False
        derivative_energy = sum(np.square(np.diff(chunk)).sum() for chunk in self.programme_chunks)
        max_radians_per_sample = math.tau * _MAX_LFE_RMS_FREQUENCY_HZ / self.segments[0].sample_rate
        return bool(derivative_energy < self.energy * max_radians_per_sample**2)


Mix = dict[Channel, str]  # the channels that are played together, each with its stated or inferred label


def is_above_silence(samples: np.ndarray) -> bool:
    """True for NaN, which is reported when it is mixed."""
    return not np.abs(samples).max(initial=0) <= _MAX_SILENT_AMPLITUDE


def iterate_labeled_mixes(channels: Sequence[Channel]) -> Iterator[Mix]:
    """Yield the mixes in order. A mix ends before a repeated label, and a stereo downmix is a mix of its own."""
    for (is_unknown, _), run in groupby(channels, _get_label_category):
        if is_unknown:
            yield from iterate_unlabeled_mixes(list(run))
            continue
        mix: Mix = {}
        for channel in run:
            if channel.label in mix.values():
                yield from _split_unrelated_mono_track(mix)
                mix = {}
            mix[channel] = channel.label
        yield from _split_unrelated_mono_track(mix)


def iterate_unlabeled_mixes(channels: Sequence[Channel]) -> Iterator[Mix]:
    """Yield the mixes in order: 5.1 where the samples show it, and otherwise pairs."""
    is_one_stream = channels[0].track is channels[-1].track
    if is_one_stream and len(channels) in _ORDERS_WITHOUT_LFE and not any(channel.is_data for channel in channels):
        yield dict(zip(channels, _ORDERS_WITHOUT_LFE[len(channels)]))
        return
    while channels:
        labels = _infer_surround_order(channels) or STEREO_ORDER
        yield dict(zip(channels, labels))
        channels = channels[len(labels) :]


def _get_label_category(channel: Channel) -> tuple[bool, bool]:
    return channel.label in UNKNOWN_LABELS, channel.label in _DOWNMIX_LABELS


def _split_unrelated_mono_track(mix: Mix) -> list[Mix]:
    """FFmpeg labels any mono track as the center channel, so one after a stereo pair is not taken to complete it."""
    items = list(mix.items())
    if list(mix.values()) == [*STEREO_ORDER, "FC"] and items[-1][0].index == 0:
        return [dict(items[:-1]), dict(items[-1:])]
    return [mix]


def _infer_surround_order(channels: Sequence[Channel]) -> tuple[str, ...] | None:
    """Return the labels of the first six channels if they are 5.1, which the position of the LFE channel shows."""
    if len(channels) < len(_SMPTE_ORDER) or any(channel.is_data for channel in channels[: len(_SMPTE_ORDER)]):
        return None
    center = channels[_SMPTE_ORDER.index("FC")]
    lfe = channels[_SMPTE_ORDER.index("LFE")]
    if lfe.is_low_frequency and not center.is_low_frequency:
        return _SMPTE_ORDER
    has_six_channels = len(channels) == len(_FILM_ORDER)
    if has_six_channels and channels[-1].is_low_frequency and not channels[-2].is_low_frequency:
        return _FILM_ORDER
    if center.is_audible and lfe.energy < center.energy * _MIN_PAIR_ENERGY_RATIO:
        return _SMPTE_ORDER
    return None
