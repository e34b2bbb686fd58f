"""What a container declares about the display of its video, which decoded frames do not always carry."""

from dataclasses import dataclass, field

import av

from adfeat.errors import ClipError
from adfeat.media.aperture import Aperture, find_aperture
from adfeat.media.color_tags import ColorTags
from adfeat.media.tone_mapping import TONE_MAPPING_NOTE

DOLBY_VISION_MESSAGE = (
    "it is Dolby Vision without a compatible base layer (such as profile 5), whose colors cannot be decoded. "
    "Export it as SDR, HDR10 or HLG"
)
_DOLBY_VISION_COMPATIBILITY_OFFSET = 7  # bytes, in FFmpeg's AVDOVIDecoderConfigurationRecord; the ID 0 means none
_DOLBY_VISION_PROFILE_OFFSET = 2  # bytes
_DOLBY_VISION_IPT_PROFILES = (1, 3, 5, 10, 20)  # those that allow a base layer in Dolby's own color space
_ALPHA_DECODER_NAMES = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own decoders ignore WebM's alpha


@dataclass(frozen=True)
class PictureProperties:
    """The display properties of a video stream.

    Attributes:
        color_tags: The stream's tags, which apply where a frame has none.
        aperture: The displayed rectangle, or None if that is the whole frame.
        display_matrix: The stream's rotation and mirroring, which applies if a frame has none.
    """

    color_tags: ColorTags = field(default_factory=ColorTags)
    aperture: Aperture | None = None
    display_matrix: bytes | None = None

    def list_notes(self) -> list[str]:
        """Return a phrase for `Adjustments.notes` for each change that these properties cause."""
        notes = []
        if self.color_tags.is_hdr:
            notes.append(TONE_MAPPING_NOTE)
        if self.aperture:
            stored_width, stored_height = self.aperture.stored_size
            displayed_size = f"{self.aperture.width}×{self.aperture.height}"
            notes.append(f"read the displayed {displayed_size} of {stored_width}×{stored_height} pixels")
        return notes


def read_picture_properties(
    path: str, format_name: str, stream: av.VideoStream, is_interlaced: bool
) -> PictureProperties:
    """Return the properties of `stream`. Call this before decoding, which overwrites the container's color tags.

    Raises ClipError for Dolby Vision without a compatible base layer.
    """
    side_data = stream.cctx.coded_side_data
    if (
        (configuration := side_data.get("dovi_conf"))
        and configuration[_DOLBY_VISION_PROFILE_OFFSET] in _DOLBY_VISION_IPT_PROFILES
        and configuration[_DOLBY_VISION_COMPATIBILITY_OFFSET] == 0
    ):
        raise ClipError(DOLBY_VISION_MESSAGE)
    aperture = find_aperture(path, format_name, stream, is_interlaced)
    return PictureProperties(ColorTags.from_video(stream.cctx), aperture, side_data.get("display_matrix"))


def has_separate_alpha(stream: av.VideoStream) -> bool:
    """Return whether the packets carry alpha as a second bitstream. Its key frames can differ from the color's."""
    is_vp8_or_vp9 = stream.cctx.codec.canonical_name in _ALPHA_DECODER_NAMES
    return is_vp8_or_vp9 and any(key.lower() == "alpha_mode" for key in stream.metadata)


def select_video_decoder(stream: av.VideoStream) -> av.VideoCodecContext:
    """Return the stream's own decoder, or a new one with the same parameters if only libvpx decodes its alpha."""
    parameters = stream.cctx
    if not has_separate_alpha(stream):
        return parameters
    decoder = av.CodecContext.create(_ALPHA_DECODER_NAMES[parameters.codec.canonical_name], "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.width = parameters.width
    decoder.height = parameters.height
    decoder.pix_fmt = "yuva420p"
    decoder.color_range = parameters.color_range
    return decoder
