"""Decoding the sampled frames with decord. It reads sequentially: its seeks return wrong frames in MPEG-1 and WMV."""

import av
import decord
import numpy as np

from adfeat.errors import ClipError
from adfeat.media.color_tags import BT601, UNSPECIFIED, ColorMatrix, ColorTags, get_color_matrix
from adfeat.media.container import MediaContainer
from adfeat.media.frame_conversion import has_alpha
from adfeat.media.frames import ConvertFrame, SampledFrames
from adfeat.media.timeline import Timeline
from adfeat.media.tone_mapping import needs_sdr_conversion

_DECORD_ERRORS = (decord.DECORDError, decord.DECORDLimitReachedError, RuntimeError, StopIteration)


def decode_with_decord(container: MediaContainer, convert_frame: ConvertFrame, timeline: Timeline) -> SampledFrames:
    """Decode every frame up to the last sampled one. Raises ClipError for a clip that decord cannot read correctly."""
    _check_clip_supported(container)
    color_correction = _get_color_correction(container.video_codec)
    sampled_indices = timeline.requested_indices
    sampled_frames = {}
    try:
        # With its default `fault_tol`, decord replaces an undecodable frame with a copy of another.
        reader = decord.VideoReader(container.path, num_threads=1, fault_tol=0)
        if len(reader) != len(timeline.frame_pts):
            raise _create_unsupported_error("this file, whose frames it miscounts")
        for frame_index in range(max(sampled_indices) + 1):
            container.send_heartbeat()
            frame = reader.next()
            if frame_index in sampled_indices:
                pixels = frame.asnumpy()
                if color_correction is not None:
                    pixels = (pixels @ color_correction).round().clip(0, 255).astype(np.uint8)
                sampled_frames[frame_index] = convert_frame(av.VideoFrame.from_ndarray(pixels, "rgb24"))
    except _DECORD_ERRORS as error:
        raise _create_unsupported_error("this file") from error
    return timeline, sampled_frames


def _check_clip_supported(container: MediaContainer) -> None:
    if container.video_codec.codec.canonical_name == "av1":
        raise _create_unsupported_error("AV1")
    if container.format_name == "mpegts":
        raise _create_unsupported_error("transport streams, on which it hangs")
    if container.is_interlaced:
        raise _create_unsupported_error("interlaced video")
    if container.format_name == "gif":
        raise _create_unsupported_error("GIFs")
    if needs_sdr_conversion(container.picture.color_tags):
        raise _create_unsupported_error("HDR or wide-gamut video")
    if container.picture.aperture:
        raise _create_unsupported_error("video with a clean aperture or VBI lines")
    if has_alpha(container.video_codec.pix_fmt or "yuv420p"):
        raise _create_unsupported_error("video with transparency")
    if any(packet.is_discarded for packet in container.packet_infos):
        raise _create_unsupported_error("clips trimmed by an edit list")


def _create_unsupported_error(input_description: str) -> ClipError:
    return ClipError(f"decord cannot read {input_description}. Use --decoder pyav")


def _get_color_correction(codec: av.VideoCodecContext) -> np.ndarray | None:
    """Return the 3×3 matrix that right-multiplies decord's RGB pixels, or None if they need no correction.

    decord converts all untagged video as BT.601, which is wrong for HD.
    """
    if codec.colorspace != UNSPECIFIED:
        return None
    color_matrix = get_color_matrix(ColorTags.from_video(codec), codec.width, codec.height)
    if color_matrix == BT601:
        return None
    correction = np.linalg.inv(_build_rgb_to_yuv_matrix(color_matrix)) @ _build_rgb_to_yuv_matrix(BT601)
    return correction.T.astype(np.float32)


def _build_rgb_to_yuv_matrix(color_matrix: ColorMatrix) -> np.ndarray:
    _, red_weight, blue_weight = color_matrix
    luma = np.array([red_weight, 1 - red_weight - blue_weight, blue_weight])
    blue_difference = ([0, 0, 1] - luma) / (2 - 2 * blue_weight)
    red_difference = ([1, 0, 0] - luma) / (2 - 2 * red_weight)
    return np.stack([luma, blue_difference, red_difference])
