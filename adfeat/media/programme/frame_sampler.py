"""Decoding the frames of a span, with its constant black bars cropped."""

from collections.abc import Callable, Collection

import av
import numpy as np

from adfeat.media.clip import IMAGE_SIZE, DecodeRequest
from adfeat.media.container import MediaContainer
from adfeat.media.frame_conversion import FrameConverter
from adfeat.media.frames import ConvertFrame, FramesByIndex, SampledFrames, decode_selected_frames
from adfeat.media.programme.crop import Crop, crop_frame, detect_crop, get_cropped_size, may_have_bars
from adfeat.media.programme.frame_kinds import create_thumbnail
from adfeat.media.timeline import Timeline

# The timeline is the one that the packets predict. The decoder returns that of the decoded frames.
VideoDecoder = Callable[[MediaContainer, ConvertFrame, Timeline], SampledFrames]


class FrameSampler:
    """Decodes one clip's frames for one request."""

    def __init__(self, container: MediaContainer, request: DecodeRequest, decode_video: VideoDecoder) -> None:
        self._container = container
        self._request = request
        self._decode_video = decode_video
        self._converter = self._create_converter(request.keep_aspect_ratio)
        self._small_converter = self._create_converter(keep_aspect_ratio=False)
        self._large_converter = self._create_converter(keep_aspect_ratio=True)
        # By the id of a converted frame that may have bars: that frame, and the same at the other converter's size.
        self._alternate_frames: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def decode_frames(self, timeline: Timeline) -> SampledFrames:
        self._alternate_frames.clear()
        return self._decode_video(self._container, self._convert_frame, timeline)

    def decode_thumbnails(self, timeline: Timeline, indices: Collection[int]) -> FramesByIndex:
        """Decode in software, so that the result is the same for every request and every decoder."""
        converter = self._create_converter(keep_aspect_ratio=False)
        return decode_selected_frames(
            self._container, timeline, indices, lambda frame: create_thumbnail(converter.convert_frame(frame))
        )

    def detect_crop(self, timeline: Timeline, frames_by_index: FramesByIndex) -> Crop:
        """Return the bars in the reference frames, judged at the size that they have without `keep_aspect_ratio`."""
        frames = [frames_by_index[index] for index in sorted(set(timeline.reference_indices))]
        if self._request.keep_aspect_ratio:
            if not all(id(pixels) in self._alternate_frames for pixels in frames):
                return Crop()
            frames = [self._get_alternate_frame(pixels) for pixels in frames]
        return detect_crop(frames)

    def crop_frames(self, frames: list[np.ndarray], crop: Crop) -> list[np.ndarray]:
        """Return `frames` without `crop`. A frame that was reduced is cropped from its larger copy."""
        if not any(crop):
            return frames
        if not self._request.keep_aspect_ratio:
            frames = [self._get_alternate_frame(pixels) for pixels in frames]
        largest_frame = max(frames, key=lambda pixels: pixels.size)
        output_size = get_cropped_size(largest_frame, crop, self._request.keep_aspect_ratio)
        return [crop_frame(pixels, crop, output_size) for pixels in frames]

    def get_aspect_ratio(self, crop: Crop) -> float:
        assert self._container.video_stream is not None
        sample_aspect_ratio = float(self._container.video_stream.sample_aspect_ratio or 1)
        return self._converter.get_display_aspect_ratio(sample_aspect_ratio) * crop.width / crop.height

    def _create_converter(self, keep_aspect_ratio: bool) -> FrameConverter:
        return FrameConverter(keep_aspect_ratio, self._container.picture)

    def _get_alternate_frame(self, pixels: np.ndarray) -> np.ndarray:
        return self._alternate_frames.get(id(pixels), (pixels, pixels))[1]

    def _convert_frame(self, frame: av.VideoFrame) -> np.ndarray:
        pixels = self._converter.convert_frame(frame)
        if self._request.isolate_programme:
            converter = self._select_alternate_converter(pixels)
            if converter is not None and may_have_bars(pixels):
                self._alternate_frames[id(pixels)] = pixels, converter.convert_frame(frame)
        return pixels

    def _select_alternate_converter(self, pixels: np.ndarray) -> FrameConverter | None:
        if self._request.keep_aspect_ratio:
            return self._small_converter
        is_reduced = pixels.shape[:2] == (IMAGE_SIZE, IMAGE_SIZE)
        return self._large_converter if is_reduced and self._request.decode_video else None
