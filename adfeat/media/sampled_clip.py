"""The result of `adfeat.decode_clip`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from adfeat.media.adjustments import Adjustments

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True)
class SampledClip:
    """What the encoders are given for one file.

    Attributes:
        frames: (15, height, width, 3) uint8 RGB, or None for a file without a picture.
        waveform: Mono float32 samples at 44.1 kHz, or None for a file without audio.
        duration: The programme's duration in seconds, or NaN for a still image.
        adjustments: What was cut, cropped, scaled or left unread.
    """

    frames: np.ndarray | None
    waveform: np.ndarray | None
    duration: float
    adjustments: Adjustments
