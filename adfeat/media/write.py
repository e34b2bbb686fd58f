"""Encoding short MP4 clips, for the demo, the benchmarks and the tests."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from adfeat.media.clip import SAMPLE_RATE

_COLORSPACE_BT601 = 6  # in FFmpeg's AVColorSpace; the matrix with which the encoder converts RGB frames


def write_clip(
    path: Path,
    frames: Iterable[np.ndarray],
    frame_rate: int | Fraction,
    waveform: np.ndarray | None = None,
    **x264_options: str,
) -> None:
    """Write an MP4 file with H.264 video and, optionally, AAC audio.

    Args:
        path: The output file.
        frames: The frames, each as (height, width, 3) uint8 RGB.
        frame_rate: The frame rate, in Hz.
        waveform: Mono samples at SAMPLE_RATE, or None for no audio stream.
        **x264_options: Options for libx264, such as `crf="20"`.
    """
    with av.open(path, "w", "mp4") as output:
        video_stream = output.add_stream("libx264", Fraction(frame_rate), {"preset": "veryfast", **x264_options})
        video_stream.cctx.pix_fmt = "yuv420p"
        video_stream.cctx.colorspace = _COLORSPACE_BT601
        audio_stream = None
        if waveform is not None:
            audio_stream = output.add_stream("aac", SAMPLE_RATE, {"aac_coder": "fast"}, layout="mono")
        for frame_index, pixels in enumerate(frames):
            if frame_index == 0:
                video_stream.cctx.height, video_stream.cctx.width = pixels.shape[:2]
            output.mux(video_stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        output.mux(video_stream.encode(None))
        if audio_stream is not None and waveform is not None:
            audio_frame = av.AudioFrame.from_ndarray(waveform.astype(np.float32)[np.newaxis], "fltp", "mono")
            audio_frame.sample_rate = SAMPLE_RATE
            audio_frame.pts = 0
            output.mux(audio_stream.encode(audio_frame))
            output.mux(audio_stream.encode(None))
