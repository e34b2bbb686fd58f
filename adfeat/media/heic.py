"""Decoding a HEIC still: FFmpeg decodes its tiles, which are then joined, cropped and rotated."""

import math
import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import av
from av.video.reformatter import ColorRange
from PIL import Image

from adfeat.errors import ClipError
from adfeat.media.clip import MAX_IMAGE_PIXELS
from adfeat.media.color_tags import ColorTags, get_color_matrix
from adfeat.media.frame_conversion import ACCURATE_SCALING_FLAGS
from adfeat.media.heif_items import HeifColor, HeifItem, HeifMetadata, read_heif_metadata

_MAJOR_BRAND_SLICE = slice(4, 12)  # bytes: the type of the first box, and its first field
_STILL_BRANDS = (b"ftypheic", b"ftypheix", b"ftypheim", b"ftypheis", b"ftypmif1", b"ftypmif2")
_SEQUENCE_BRANDS = (b"ftypmsf1", b"ftyphevc", b"ftyphevx")
_AVIF_BRANDS = (b"ftypavif", b"ftypavis")
_ALPHA_TYPES = (b"urn:mpeg:hevc:2015:auxid:1\0", b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha\0")
_IMAGE_SIZE = struct.Struct(">4xII")
_CLEAN_APERTURE = struct.Struct(">4IiIiI")  # four fractions: width, height, and the center's x and y offsets
_DEFAULT_COLOR_TAGS = ColorTags(matrix=6)  # BT.601 at any size (ISO/IEC 23000-22)
_ROTATIONS = {1: Image.Transpose.ROTATE_90, 2: Image.Transpose.ROTATE_180, 3: Image.Transpose.ROTATE_270}
_MIRRORINGS = (Image.Transpose.FLIP_TOP_BOTTOM, Image.Transpose.FLIP_LEFT_RIGHT)


def is_heic_file(path: str) -> bool:
    """Return whether a file that Pillow cannot open is a HEIC still. Raises ClipError for any other HEIF file."""
    with Path(path).open("rb") as file:
        brand = file.read(_MAJOR_BRAND_SLICE.stop)[_MAJOR_BRAND_SLICE]
    if brand in _SEQUENCE_BRANDS:
        raise ClipError("it is a HEIF image sequence, which is not supported. Convert it to MP4")
    if brand in _AVIF_BRANDS:
        raise ClipError("it is an AVIF image whose header is corrupt or truncated")
    return brand in _STILL_BRANDS


def decode_heic(path: str) -> tuple[Image.Image, HeifColor]:
    """Return the primary image in its display orientation, and its color properties, which are not yet applied."""
    metadata = read_heif_metadata(path)
    item = metadata.primary_item
    image, color = _decode_item(path, metadata, item)
    if alpha_item := _find_alpha_item(metadata):
        alpha_image, _ = _decode_item(path, metadata, alpha_item)
        alpha_band = alpha_image.convert("L").resize(image.size)
        mode = "RGBa" if b"prem" in item.references else "RGBA"  # the first is premultiplied
        image = Image.merge(mode, [*image.split(), alpha_band]).convert("RGBA")
    return _apply_transformations(image, item), color


def _find_alpha_item(metadata: HeifMetadata) -> HeifItem | None:
    for item in metadata.items.values():
        is_auxiliary = metadata.primary_item.item_id in item.references.get(b"auxl", [])
        if is_auxiliary and any(alpha_type in (item.find_property(b"auxC") or b"") for alpha_type in _ALPHA_TYPES):
            return item
    return None


def _decode_item(path: str, metadata: HeifMetadata, item: HeifItem) -> tuple[Image.Image, HeifColor]:
    """Return a coded image or a grid as RGB, with the bitstream's color tags where the item has none."""
    tiles = metadata.list_inputs(item) if item.item_type == b"grid" else [item]
    if {tile.item_type for tile in tiles} != {b"hvc1"}:
        raise ClipError("its primary HEIF image is neither HEVC nor a grid of HEVC tiles. Convert it to JPEG or PNG")
    width, height = _get_item_size(item)
    tile_width, tile_height = _get_item_size(tiles[0])
    column_count = math.ceil(width / tile_width)
    if column_count * math.ceil(height / tile_height) != len(tiles):
        raise ClipError(f"its {len(tiles)} tiles of {tile_width}×{tile_height} do not form its {width}×{height} image")
    color = metadata.get_color(item)
    image = Image.new("RGB", (width, height))
    for tile_index, frame in enumerate(_decode_tiles(path, tiles)):
        if frame.width < tile_width or frame.height < tile_height:
            raise ClipError(f"it has a tile of {frame.width}×{frame.height}, but declares {tile_width}×{tile_height}")
        color = replace(color, tags=color.tags.fill_unspecified(ColorTags.from_video(frame)))
        row_index, column_index = divmod(tile_index, column_count)
        image.paste(_convert_tile(frame, color), (column_index * tile_width, row_index * tile_height))
    return image, color


def _get_item_size(item: HeifItem) -> tuple[int, int]:
    width, height = _IMAGE_SIZE.unpack_from(item.find_property(b"ispe") or bytes(_IMAGE_SIZE.size))
    if width * height == 0:
        raise ClipError(f"its HEIF item {item.item_id} declares no size")
    if width * height > MAX_IMAGE_PIXELS:
        raise Image.DecompressionBombError
    return width, height


def _decode_tiles(path: str, tiles: list[HeifItem]) -> Iterator[av.VideoFrame]:
    with av.open(Path(path), "r", format="mov") as demuxer:
        packets_by_id = {demuxer.streams[packet.stream_index].id: packet for packet in demuxer.demux() if packet.size}
        for tile in tiles:
            packet = packets_by_id.get(tile.item_id)
            if packet is None or packet.is_corrupt:
                raise ClipError(f"it is truncated: its HEIF item {tile.item_id} is incomplete")
            decoder = av.CodecContext.create("hevc", "r")  # a stream's own decoder would hold its buffers until closed
            decoder.extradata = tile.find_property(b"hvcC")
            decoder.thread_count = 1
            decoder.options = {"err_detect": "explode"}
            frames = decoder.decode(packet) + decoder.decode(None)
            if not frames or frames[0].is_corrupt:
                raise ClipError(f"its HEIF item {tile.item_id} is corrupt")
            yield frames[0]


def _convert_tile(frame: av.VideoFrame, color: HeifColor) -> Image.Image:
    is_full_range = frame.color_range == ColorRange.JPEG if color.is_full_range is None else color.is_full_range
    matrix = get_color_matrix(color.tags.fill_unspecified(_DEFAULT_COLOR_TAGS), frame.width, frame.height)
    return frame.to_image(
        src_colorspace=matrix.swscale_colorspace,
        src_color_range=ColorRange.JPEG if is_full_range else ColorRange.MPEG,
        interpolation=ACCURATE_SCALING_FLAGS,
        threads=1,
    )


def _apply_transformations(image: Image.Image, item: HeifItem) -> Image.Image:
    """Apply the item's crop, rotation and mirroring. In HEIF, an EXIF orientation only repeats them."""
    for box_type, content in item.properties:
        if box_type == b"clap":
            image = _crop_to_clean_aperture(image, content)
        elif box_type == b"irot" and (quarter_turns := int.from_bytes(content) % 4):
            image = image.transpose(_ROTATIONS[quarter_turns])
        elif box_type == b"imir":
            image = image.transpose(_MIRRORINGS[int.from_bytes(content) % 2])
    return image


def _crop_to_clean_aperture(image: Image.Image, clap: bytes) -> Image.Image:
    fields = _CLEAN_APERTURE.unpack_from(clap)
    width, height, x_offset, y_offset = (top / (bottom or 1) for top, bottom in zip(fields[::2], fields[1::2]))
    if not (1 <= width <= image.width and 1 <= height <= image.height):
        raise ClipError(f"its clean aperture of {width:g}×{height:g} does not fit {image.width}×{image.height} pixels")
    left = min(max(0, (image.width - width) / 2 + x_offset), image.width - width)
    top = min(max(0, (image.height - height) / 2 + y_offset), image.height - height)
    return image.crop((int(left), int(top), int(left + width), int(top + height)))
