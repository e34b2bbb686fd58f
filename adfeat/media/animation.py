"""Reading an animated WebP, PNG or AVIF image. It is converted to a lossless video, which is read like any other."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

import av
import numpy as np
from PIL import ExifTags, Image, ImageOps, ImageSequence

from adfeat.errors import ClipError
from adfeat.media.clip import DecodedClip, DecodeRequest, check_frame_size, get_output_size
from adfeat.media.container import HeartbeatCallback
from adfeat.media.duration import check_max_duration
from adfeat.media.image_color import ImageConverter

_MAX_FRAME_COUNT = 10_000
_MAX_TOTAL_PIXELS = 2 * 10**9  # of all frames; every frame is decoded, because each is drawn over the previous one
# As in browsers, a frame with a delay of at most _MAX_IGNORED_DELAY_SECONDS is displayed for the default delay.
_MAX_IGNORED_DELAY_SECONDS = Fraction(1, 100)
_DEFAULT_DELAY_SECONDS = Fraction(1, 10)
_APNG_OPTIONS = {"default_fps": str(1 / _DEFAULT_DELAY_SECONDS)}
_TIME_BASE = Fraction(1, 90_000)  # seconds

ReadVideo = Callable[[DecodeRequest], DecodedClip]


class _AnimationFrame(NamedTuple):
    canvas: Image.Image  # after disposal and blending
    delay_seconds: Fraction


def read_animation(
    request: DecodeRequest,
    image: Image.Image,
    converter: ImageConverter,
    read_video: ReadVideo,
    send_heartbeat: HeartbeatCallback,
) -> DecodedClip:
    """Return one loop of the opened `image` as `read_video` reads it. Raises ClipError if it exceeds a limit."""
    _check_limits(image)
    frames = _decode_apng_frames(request.path) if image.format == "PNG" else _decode_pillow_frames(image)
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)

    def convert_canvas(canvas: Image.Image) -> np.ndarray:
        send_heartbeat()
        canvas.getexif()[ExifTags.Base.Orientation] = orientation
        canvas = ImageOps.exif_transpose(canvas)
        return converter.convert_image(canvas, get_output_size(canvas.width, canvas.height, keep_aspect_ratio=True))

    with tempfile.TemporaryFile() as video_file:  # it has no name, so it is deleted even if this process is killed
        _write_video(video_file, frames, convert_canvas)
        video_file.seek(0)
        clip = read_video(replace(request, path=f"/dev/fd/{video_file.fileno()}"))
    notes = (*clip.adjustments.notes, *converter.notes)
    return replace(clip, adjustments=replace(clip.adjustments, notes=notes))


def _check_limits(image: Image.Image) -> None:
    frame_count = getattr(image, "n_frames", 1)
    check_frame_size(image.width, image.height)
    if frame_count > _MAX_FRAME_COUNT or frame_count * image.width * image.height > _MAX_TOTAL_PIXELS:
        raise ClipError(
            f"it has {frame_count} frames of {image.width}×{image.height}, above an animated image's limit of "
            f"{_MAX_FRAME_COUNT} frames or {_MAX_TOTAL_PIXELS // 10**6} megapixels in total. Convert it to MP4"
        )


def _decode_pillow_frames(image: Image.Image) -> Iterator[_AnimationFrame]:
    start_milliseconds = 0
    for frame in ImageSequence.Iterator(image):
        canvas = frame.copy()  # this decodes the frame, which sets its `info`
        end_milliseconds = frame.info["timestamp"] + frame.info["duration"]  # rounded durations alone would drift
        yield _AnimationFrame(canvas, Fraction(end_milliseconds - start_milliseconds, 1000))
        start_milliseconds = end_milliseconds


def _decode_apng_frames(path: str) -> Iterator[_AnimationFrame]:
    """Decode with FFmpeg, because Pillow blends translucent frames wrongly: with a palette, and in older versions."""
    with Image.open(path, formats=["PNG"]) as image:
        expected_count = getattr(image, "n_frames", 1) - image.info.get("default_image", False)
        image.verify()  # FFmpeg would read a truncated file as a shorter one
    with av.open(Path(path), "r", format="apng", container_options=_APNG_OPTIONS) as demuxer:
        stream = demuxer.streams.video[0]
        stream.cctx.thread_count = 1
        time_base = Fraction(stream.time_base.numerator, stream.time_base.denominator)
        frame_count = 0
        for frame in islice(demuxer.decode(stream), expected_count):
            frame_count += 1
            canvas = Image.fromarray(frame.to_ndarray(format="rgba", threads=1))
            yield _AnimationFrame(canvas, frame.duration * time_base)
    if frame_count < expected_count:
        raise ClipError(f"it is truncated: it has {frame_count} of the {expected_count} frames that it declares")


def _write_video(
    file: IO[bytes], frames: Iterator[_AnimationFrame], convert_canvas: Callable[[Image.Image], np.ndarray]
) -> None:
    """Write QuickTime Animation, which is lossless, fast, and stores only what changes from frame to frame."""
    with av.open(file, "w", format="mov") as output:
        stream = output.add_stream("qtrle", time_base=_TIME_BASE)
        stream.cctx.pix_fmt = "rgb24"
        end_seconds = Fraction(0)
        for canvas, delay_seconds in frames:
            frame = av.VideoFrame.from_ndarray(convert_canvas(canvas), "rgb24")
            if not stream.cctx.is_open:
                stream.cctx.width = frame.width
                stream.cctx.height = frame.height
            frame.time_base = _TIME_BASE
            frame.pts = round(end_seconds / _TIME_BASE)
            end_seconds += delay_seconds if delay_seconds > _MAX_IGNORED_DELAY_SECONDS else _DEFAULT_DELAY_SECONDS
            check_max_duration(float(end_seconds))
            for packet in stream.encode(frame):
                packet.duration = round(end_seconds / _TIME_BASE) - frame.pts
                output.mux(packet)
