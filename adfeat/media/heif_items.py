"""The image items of a HEIC or AVIF file (ISO/IEC 23008-12). PyAV and Pillow expose neither grids nor color tags."""

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from adfeat.errors import ClipError
from adfeat.media.color_tags import ColorTags

_BOX_HEADER = struct.Struct(">I4s")  # size and type
_SIZE_TO_END_OF_FILE = 0
_SIZE_IN_64_BITS = 1
_FULL_BOX_HEADER_BYTES = 4  # version and flags
_MAX_META_BYTES = 16 << 20
_NCLX = struct.Struct(">3HB")  # primaries, transfer, matrix, and a flag for full range


@dataclass
class HeifItem:
    """A coded or derived image.

    Attributes:
        item_id: Its ID, which is also that of FFmpeg's stream for a coded image.
        item_type: Its four-character code, such as b"hvc1" or b"grid".
        properties: The type and content of each property box, in the order in which transformations apply.
        references: The IDs of the items that it refers to, by reference type.
    """

    item_id: int
    item_type: bytes = b""
    properties: list[tuple[bytes, bytes]] = field(default_factory=list)
    references: dict[bytes, list[int]] = field(default_factory=dict)

    def find_property(self, box_type: bytes, prefix: bytes = b"") -> bytes | None:
        """Return the content after `prefix` of the first property with that type and prefix, or None."""
        for property_type, content in self.properties:
            if property_type == box_type and content.startswith(prefix):
                return content.removeprefix(prefix)
        return None


@dataclass(frozen=True)
class HeifColor:
    """The color properties of an image. `is_full_range` is None if it has no color tags."""

    icc_profile: bytes | None = None
    tags: ColorTags = field(default_factory=ColorTags)
    is_full_range: bool | None = None


@dataclass(frozen=True)
class HeifMetadata:
    """A file's items by ID, and the one that is displayed."""

    items: dict[int, HeifItem]
    primary_item: HeifItem

    def list_inputs(self, item: HeifItem) -> list[HeifItem]:
        """Return the items from which `item` is derived, such as a grid's tiles in row-major order."""
        return [self.items[item_id] for item_id in item.references.get(b"dimg", [])]

    def get_color(self, item: HeifItem) -> HeifColor:
        """Return the color properties of `item`, or those of its first tile where it has none."""
        first_tile_properties = [box for tile in self.list_inputs(item)[:1] for box in tile.properties]
        merged_item = HeifItem(item.item_id, properties=item.properties + first_tile_properties)
        icc_profile = merged_item.find_property(b"colr", b"prof") or merged_item.find_property(b"colr", b"rICC")
        nclx = merged_item.find_property(b"colr", b"nclx")
        if nclx is None:
            return HeifColor(icc_profile)
        primaries, transfer, matrix, range_flag = _NCLX.unpack_from(nclx)
        return HeifColor(icc_profile, ColorTags(primaries, transfer, matrix), bool(range_flag))


def read_heif_metadata(path: str) -> HeifMetadata:
    """Parse the file's `meta` box. Without one, the primary item is empty. Raises ClipError if it is malformed."""
    items: dict[int, HeifItem] = {}
    try:
        with Path(path).open("rb") as file:
            meta_size = next((size for box_type, size in _scan_boxes(file) if box_type == b"meta"), 0)
            boxes = dict(_split_boxes(file.read(min(meta_size, _MAX_META_BYTES))[_FULL_BOX_HEADER_BYTES:]))
        if b"pitm" not in boxes:
            return HeifMetadata(items, HeifItem(0))
        items = _parse_item_types(boxes[b"iinf"])
        _add_properties(items, boxes[b"iprp"])
        if b"iref" in boxes:
            _add_references(items, boxes[b"iref"])
        return HeifMetadata(items, items[int.from_bytes(boxes[b"pitm"][_FULL_BOX_HEADER_BYTES:])])
    except (EOFError, LookupError) as error:
        raise ClipError("its HEIF metadata is corrupt or truncated") from error


def _read_integer(stream: BinaryIO, byte_count: int) -> int:
    content = stream.read(byte_count)
    if len(content) < byte_count:
        raise EOFError
    return int.from_bytes(content)


def _read_full_box_header(stream: BinaryIO) -> tuple[int, int]:
    """Return the version and the flags."""
    return _read_integer(stream, 1), _read_integer(stream, 3)


def _scan_boxes(stream: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Yield each box's type and content size, with `stream` positioned at its content."""
    end_offset = stream.seek(0, io.SEEK_END)
    offset = stream.seek(0)
    while offset + _BOX_HEADER.size <= end_offset:
        stream.seek(offset)
        size, box_type = _BOX_HEADER.unpack(stream.read(_BOX_HEADER.size))
        if size == _SIZE_IN_64_BITS:
            size = _read_integer(stream, 8)
        elif size == _SIZE_TO_END_OF_FILE:
            size = end_offset - offset
        offset += size
        if not stream.tell() <= offset <= end_offset:
            raise EOFError
        yield box_type, offset - stream.tell()


def _split_boxes(content: bytes) -> list[tuple[bytes, bytes]]:
    stream = io.BytesIO(content)
    return [(box_type, stream.read(size)) for box_type, size in _scan_boxes(stream)]


def _parse_item_types(iinf: bytes) -> dict[int, HeifItem]:
    count_bytes = 2 if iinf[0] == 0 else 4
    items = {}
    for _, entry in _split_boxes(iinf[_FULL_BOX_HEADER_BYTES + count_bytes :]):
        stream = io.BytesIO(entry)
        version, _ = _read_full_box_header(stream)
        item_id = _read_integer(stream, 2 if version <= 2 else 4)
        _read_integer(stream, 2)  # the protection index
        items[item_id] = HeifItem(item_id, stream.read(4))
    return items


def _add_properties(items: dict[int, HeifItem], iprp: bytes) -> None:
    boxes = _split_boxes(iprp)
    properties = _split_boxes(dict(boxes)[b"ipco"])
    for stream in (io.BytesIO(content) for box_type, content in boxes if box_type == b"ipma"):
        version, flags = _read_full_box_header(stream)
        index_bytes, index_mask = (2, 0x7FFF) if flags & 1 else (1, 0x7F)  # the top bit marks an essential property
        for _ in range(_read_integer(stream, 4)):
            item_id = _read_integer(stream, 2 if version == 0 else 4)
            indices = [_read_integer(stream, index_bytes) & index_mask for _ in range(_read_integer(stream, 1))]
            if item_id in items:  # an entity group can have properties too
                items[item_id].properties += [properties[index - 1] for index in indices if index]


def _add_references(items: dict[int, HeifItem], iref: bytes) -> None:
    id_bytes = 2 if iref[0] == 0 else 4
    for reference_type, content in _split_boxes(iref[_FULL_BOX_HEADER_BYTES:]):
        stream = io.BytesIO(content)
        source_id = _read_integer(stream, id_bytes)
        target_ids = [_read_integer(stream, id_bytes) for _ in range(_read_integer(stream, 2))]
        if reference_type == b"dimg" and not items.keys() >= set(target_ids):
            raise KeyError(target_ids)
        if source_id in items:
            items[source_id].references[reference_type] = target_ids
