"""Decoding the sampled frames with NVDEC, with decoders that stay open from clip to clip.

Sampled frames are downloaded and converted by the same code as software's, and only codecs with bit-exact decoding
are accepted, so a clip's features do not depend on which decoder is used. FFmpeg itself reopens a decoder
when an HEVC clip has a different SPS, or an H.264 clip a different aspect ratio or color matrix.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import av
import numpy as np
from av.codec.hwaccel import HWAccel
from av.packet import PacketSideData, packet_sidedata_type_from_literal
from av.video.reformatter import VideoReformatter

from adfeat.media.container import MediaContainer
from adfeat.media.frames import (
    ConvertFrame,
    FramesByIndex,
    SampledFrames,
    decode_by_pts,
    decode_sampled_frames,
    has_frame_timestamps,
)
from adfeat.media.protocol import NvdecReport, NvdecStatus
from adfeat.media.timeline import Timeline

_PIXEL_FORMATS = {  # by codec
    "h264": {"yuv420p", "yuvj420p"},
    "hevc": {"yuv420p", "yuvj420p", "yuv420p10le"},
    "vp9": {"yuv420p", "yuv420p10le"},
}
# FFmpeg's H.264 decoder keeps these from the previous clip if the bitstream omits them. The others always reset them.
_H264_STREAM_ATTRIBUTES = (
    "colorspace",
    "color_range",
    "color_primaries",
    "color_trc",
    "chroma_sample_location",
    "reorder_depth",
)
_MAX_OPEN_DECODERS = 3  # each holds up to 32 frames in GPU memory
_VERIFIED_CLIP_COUNT = 2  # for each codec and pixel format: one from a new decoder, one from a reused decoder
_ZERO_FILL = bytes(64)
_CONFIGURATION_RECORD_VERSION = b"\1"  # the first byte of avcC and hvcC extradata; Annex B starts with 0


def create_hwaccel(gpu_index: int) -> HWAccel:
    return HWAccel("cuda", str(gpu_index), allow_software_fallback=False, is_hw_owned=True)


class NvdecDecoder:
    """Decodes clips one at a time. With `hwaccel=None`, it reuses software decoders in the same way."""

    def __init__(self, hwaccel: HWAccel | None) -> None:
        self._hwaccel = hwaccel
        self._decoders: dict[tuple[object, ...], av.VideoCodecContext] = {}  # the least recently used is first
        self._verified_counts: dict[tuple[str, str | None], int] = {}
        self._reformatter = VideoReformatter()
        self._report = NvdecReport()

    def pop_report(self) -> NvdecReport:
        """Return the report for the last clip, and reset it."""
        report = self._report
        self._report = NvdecReport()
        return report

    def decode_video(self, container: MediaContainer, convert_frame: ConvertFrame, timeline: Timeline) -> SampledFrames:
        """Decode with NVDEC, or in software if the clip is unsupported or NVDEC fails on it.

        A clip may take two passes. If the first fails, its report is kept and the second is decoded in software.
        """
        has_failed = self._report.status not in (NvdecStatus.UNUSED, NvdecStatus.DECODED)
        if has_failed or not is_clip_supported(container):
            return decode_sampled_frames(container, convert_frame, timeline)
        try:
            frames, report = self._decode_in_hardware(container, timeline, convert_frame)
        except Exception as error:  # software either decodes the clip or raises the clip's own error
            frames = None
            report = NvdecReport(NvdecStatus.FAILED, f"{type(error).__name__}: {error}")
        video_format = container.video_codec.codec.canonical_name, container.video_codec.pix_fmt
        verified_count = self._verified_counts.get(video_format, 0)
        if frames and verified_count >= _VERIFIED_CLIP_COUNT:
            self._report = report
            return timeline, frames
        # For a corrupt clip this raises, and no NVDEC failure is reported.
        timeline, expected_frames = decode_sampled_frames(container, convert_frame, timeline)
        if frames and (difference := _describe_difference(frames, expected_frames)):
            report = NvdecReport(NvdecStatus.MISMATCH, difference)
        elif frames and self._report.status == NvdecStatus.UNUSED:  # a clip counts once
            self._verified_counts[video_format] = verified_count + 1
        self._report = report
        return timeline, expected_frames

    def _decode_in_hardware(
        self, container: MediaContainer, timeline: Timeline, convert_frame: ConvertFrame
    ) -> tuple[FramesByIndex | None, NvdecReport]:
        parameters = container.video_codec
        is_length_prefixed = (parameters.extradata or b"").startswith(_CONFIGURATION_RECORD_VERSION)
        codec_name = parameters.codec.canonical_name
        key = codec_name, parameters.pix_fmt, parameters.width, parameters.height, is_length_prefixed
        decoder = self._decoders.pop(key, None)
        frames = self._run_decoder(decoder, container, timeline, convert_frame) if decoder else None
        if not frames:  # an open decoder fails on a clip with more reference frames than it was created for
            with _capture_ffmpeg_errors() as messages:
                try:
                    decoder = _create_decoder(parameters, self._hwaccel)
                except (av.FFmpegError, NotImplementedError) as error:
                    return None, NvdecReport(NvdecStatus.UNAVAILABLE, _get_first_message(messages) or str(error))
                frames = self._run_decoder(decoder, container, timeline, convert_frame)
            if not frames:
                return None, NvdecReport(NvdecStatus.FAILED, _get_first_message(messages) or "frames are missing")
        assert decoder is not None
        self._decoders[key] = decoder
        if len(self._decoders) > _MAX_OPEN_DECODERS:
            del self._decoders[next(iter(self._decoders))]
        return frames, NvdecReport(NvdecStatus.DECODED)

    def _run_decoder(
        self, decoder: av.VideoCodecContext, container: MediaContainer, timeline: Timeline, convert_frame: ConvertFrame
    ) -> FramesByIndex | None:
        parameters = container.video_codec

        def download_and_convert(frame: av.VideoFrame) -> np.ndarray:
            return convert_frame(download_frame(frame, parameters.pix_fmt, self._reformatter))

        if parameters.codec.canonical_name == "h264":
            for name in _H264_STREAM_ATTRIBUTES:
                setattr(decoder, name, getattr(parameters, name))
        side_data = _create_extradata_update(parameters)
        return decode_by_pts(container, decoder, timeline, timeline.requested_indices, download_and_convert, side_data)


def is_clip_supported(container: MediaContainer) -> bool:
    """Return whether NVDEC gives the same result for this scanned clip as software does."""
    parameters = container.video_codec
    return (
        parameters.pix_fmt in _PIXEL_FORMATS.get(parameters.codec.canonical_name, ())
        and parameters.width % 2 == parameters.height % 2 == 0  # NVDEC's surfaces have even dimensions
        and not container.is_interlaced
        and "display_matrix" not in parameters.coded_side_data  # only the container's own decoder attaches it to frames
        and has_frame_timestamps(container)
        # FFmpeg does not report errors that NVDEC conceals, so zero-filled ranges (a failed copy) go to software.
        and not any(_ZERO_FILL in bytes(packet) for packet in container.iterate_video_packets())
    )


def download_frame(frame: av.VideoFrame, pixel_format: str | None, reformatter: VideoReformatter) -> av.VideoFrame:
    """Return an NV12 or P010 frame in host memory, repacked without loss as planar `pixel_format`."""
    if frame.crop_left or frame.crop_top:
        raise ValueError("FFmpeg does not crop the top or the left of a hardware frame")
    return reformatter.reformat(
        frame, format=pixel_format, src_color_range=frame.color_range, dst_color_range=frame.color_range, threads=1
    )


def _create_decoder(parameters: av.VideoCodecContext, hwaccel: HWAccel | None) -> av.VideoCodecContext:
    decoder = av.CodecContext.create(parameters.codec, "r", hwaccel)
    assert isinstance(decoder, av.VideoCodecContext)
    if hwaccel and not decoder.is_hwaccel:
        raise NotImplementedError(f"this build of FFmpeg has no NVDEC support for {parameters.codec.name}")
    decoder.extradata = parameters.extradata
    decoder.width = parameters.width  # H.264 crops to the container's size
    decoder.height = parameters.height
    decoder.thread_count = 1
    return decoder


def _create_extradata_update(parameters: av.VideoCodecContext) -> PacketSideData | None:
    """Return side data that replaces an open decoder's parameter sets with this stream's."""
    if not parameters.extradata:
        return None
    side_data = PacketSideData(packet_sidedata_type_from_literal("new_extradata"), len(parameters.extradata))  # type: ignore[call-arg]
    side_data.update(parameters.extradata)
    return side_data


def _describe_difference(frames: FramesByIndex, expected_frames: FramesByIndex) -> str | None:
    for index, expected in expected_frames.items():
        if index not in frames or not np.array_equal(frames[index], expected):
            return f"frame {index} differs from the software decoder's"
    return None


@contextmanager
def _capture_ffmpeg_errors() -> Iterator[list[Any]]:
    """FFmpeg names the cause of a hardware failure only in its log, which is otherwise off."""
    av.logging.set_level(av.logging.ERROR)
    try:
        with av.logging.Capture() as messages:
            yield messages
    finally:
        av.logging.set_level(None)


def _get_first_message(messages: list[tuple[int, str, str]]) -> str:
    return messages[0][2].strip() if messages else ""
