"""Channel labels, and the gain of each channel in the mono downmix."""

from collections.abc import Sequence

import av

# The mean of the standard stereo downmix, so that a stereo copy of a mono track has the same level.
_CHANNEL_GAINS = {"FL": 0.5, "FR": 0.5, "DL": 0.5, "DR": 0.5, "FC": 0.7071, "LFE": 0.0, "LFE2": 0.0}
_SURROUND_GAIN = 0.3536
UNKNOWN_LABELS = {"NONE", "UNK", "UNSD"}
STEREO_ORDER = ("FL", "FR")


def get_labels(layout: av.AudioLayout) -> list[str]:
    return [channel.name for channel in layout.channels]


def has_partial_layout(layout: av.AudioLayout) -> bool:
    """Return whether `layout` labels a stream as only a part of a mix, such as its left channel."""
    labels = set(get_labels(layout)) - UNKNOWN_LABELS
    return bool(labels) and labels != {"FC"} and not labels >= set(STEREO_ORDER)


def get_downmix_gains(labels: Sequence[str]) -> list[float]:
    """Return the gain of each channel of a mix. Of channels without labels, the first two are left and right."""
    if len(labels) == 1:
        return [1.0]
    if UNKNOWN_LABELS.issuperset(labels):
        return [_CHANNEL_GAINS[label] for label in STEREO_ORDER] + [0.0] * (len(labels) - len(STEREO_ORDER))
    return [_CHANNEL_GAINS.get(label, _SURROUND_GAIN) for label in labels]
