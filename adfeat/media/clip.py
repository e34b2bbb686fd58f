"""The request and result types that all decoders share, and the limits on their input."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from adfeat.errors import ClipError
from adfeat.media.adjustments import Adjustments

if TYPE_CHECKING:  # every command imports this module, even for --help
    import numpy as np

DEFAULT_FRAME_COUNT = 15
IMAGE_SIZE = 224  # pixels
SAMPLE_RATE = 44_100  # Hz
MAX_DURATION_SECONDS = 600
MAX_IMAGE_PIXELS = 120_000_000
_MAX_FRAME_PIXELS = 8192 * 4320  # 8K
_MAX_UNSCALED_PIXELS = 480 * 360  # above this, downscaling during color conversion is faster than converting alone
_MAX_LONG_SIDE_PIXELS = 960  # with `keep_aspect_ratio`; enough for caption recognition


@dataclass(frozen=True)
class DecodeRequest:
    """A file to decode, and the outputs to return.

    Attributes:
        path: The video, audio or image file. Its format is detected from its content.
        decode_video: Whether to return the frames of a video.
        decode_audio: Whether to return the waveform of a video.
        sample_rate: The sample rate of the waveform, in Hz.
        keep_aspect_ratio: Whether frames keep their aspect ratio, at a resolution that suits caption recognition.
        frame_count: The number of sample times. Sample `k` is `(k + 1/2) * duration / frame_count` into the programme.
        isolate_programme: Whether to cut leader and tail, crop constant black bars and normalize the loudness.
        start_seconds: Where the programme starts, from the first frame. It replaces detection at that end, and applies
            without `isolate_programme` too, but not to a still image.
        end_seconds: Where it ends, likewise.
        expected_seconds: The duration that the user states. A file that declares none is truncated if far shorter.

    Raises:
        ValueError: If `frame_count` is less than 1.
    """

    path: str
    decode_video: bool = True
    decode_audio: bool = True
    sample_rate: int = SAMPLE_RATE
    keep_aspect_ratio: bool = False
    frame_count: int = DEFAULT_FRAME_COUNT
    isolate_programme: bool = True
    start_seconds: float | None = None
    end_seconds: float | None = None
    expected_seconds: float | None = None

    def __post_init__(self) -> None:
        if self.frame_count < 1:
            raise ValueError(f"frame_count must be at least 1, not {self.frame_count}")


@dataclass(frozen=True)
class DecodedClip:
    """The sampled frames and the audio of one file.

    Attributes:
        duration: The programme's duration in seconds, or NaN for a still image.
        frames: The distinct sampled frames as (distinct_count, height, width, 3) uint8 RGB, or None without video.
        frame_indices: For each of the request's `frame_count` sample times, the index in `frames` of the frame that
            is displayed at that time. Empty if `frames` is None.
        aspect_ratio: The display width divided by the display height.
        waveform: Mono float32 samples that span `duration`, or None without audio.
        adjustments: What was cut, cropped, scaled or left unread.
    """

    duration: float
    frames: np.ndarray | None = None
    frame_indices: tuple[int, ...] = ()
    aspect_ratio: float = 1.0
    waveform: np.ndarray | None = None
    adjustments: Adjustments = field(default_factory=Adjustments)


def check_frame_size(width: int, height: int) -> None:
    if width * height > _MAX_FRAME_PIXELS:
        raise ClipError(f"its frames are {width}×{height}, above the limit of 8K")


def get_output_size(width: int, height: int, keep_aspect_ratio: bool) -> tuple[int, int]:
    """Return the (width, height) at which a decoder returns a frame of the given size."""
    if keep_aspect_ratio:
        scale = min(1.0, _MAX_LONG_SIDE_PIXELS / max(width, height))
        return max(1, round(width * scale)), max(1, round(height * scale))
    if width * height <= _MAX_UNSCALED_PIXELS:
        return width, height
    return IMAGE_SIZE, IMAGE_SIZE
