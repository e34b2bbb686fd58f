"""HEIC stills: grids, transformations, transparency, color and invalid files."""

import io
import struct
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adfeat.errors import ClipError
from adfeat.media.heif_items import read_heif_metadata
from tests.media.pictures import (
    COLORS,
    DISPLAY_P3,
    SRGB,
    build_box,
    build_clap_box,
    build_display_p3_profile,
    build_nclx_box,
    decode_picture,
    draw_quadrants,
    encode_display_p3,
    read_quadrants,
)

MAX_COLOR_ERROR = 5  # of 255
TILE_SIZE = 64  # pixels
FULL_BOX_HEADER = bytes(4)
ROTATE_90_BOX = build_box(b"irot", b"\1")  # counterclockwise
MIRROR_LEFT_RIGHT_BOX = build_box(b"imir", b"\1")


class Item(NamedTuple):
    item_type: bytes
    data: bytes
    properties: list[bytes]


def build_size_box(width, height):
    return build_box(b"ispe", FULL_BOX_HEADER, struct.pack(">II", width, height))


@cache
def encode_tile(rgb_bytes):
    """Return the hvcC content and the data of a BT.601 tile."""
    buffer = io.BytesIO()
    with av.open(buffer, "w", format="mp4") as output:
        options = {"preset": "ultrafast", "x265-params": "log-level=none:qp=4:pools=none:info=0"}
        stream = output.add_stream("libx265", 1, options, width=TILE_SIZE, height=TILE_SIZE)
        pixels = np.frombuffer(rgb_bytes, np.uint8).reshape(TILE_SIZE, TILE_SIZE, 3)
        output.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")) + stream.encode(None))
    buffer.seek(0)
    with av.open(buffer) as demuxer:
        return demuxer.streams.video[0].cctx.extradata, bytes(next(demuxer.demux()))


def create_coded_item(pixels, *properties):
    configuration, data = encode_tile(pixels.tobytes())
    return Item(b"hvc1", data, [build_box(b"hvcC", configuration), build_size_box(TILE_SIZE, TILE_SIZE), *properties])


def build_heic(items, references=()):
    """Return a file whose items have IDs from 1, the primary one. A reference is (type, source ID, target IDs)."""
    file_type = build_box(b"ftyp", b"heic\0\0\0\0mif1heic")
    data_offset = len(file_type) + 8
    locations = entries = associations = b""
    properties = []
    for item_id, item in enumerate(items, start=1):
        locations += struct.pack(">3H2I", item_id, 0, 1, data_offset, len(item.data))
        data_offset += len(item.data)
        entries += build_box(b"infe", struct.pack(">B3xHH4sx", 2, item_id, 0, item.item_type))
        indices = range(len(properties) + 1, len(properties) + len(item.properties) + 1)
        associations += struct.pack(">HB", item_id, len(indices)) + bytes(indices)
        properties += item.properties
    reference_boxes = [
        build_box(box_type, np.array([source_id, len(target_ids), *target_ids], ">u2").tobytes())
        for box_type, source_id, target_ids in references
    ]
    association_box = build_box(b"ipma", FULL_BOX_HEADER, len(items).to_bytes(4), associations)
    meta = build_box(
        b"meta",
        FULL_BOX_HEADER,
        build_box(b"hdlr", bytes(8), b"pict", bytes(13)),
        build_box(b"pitm", FULL_BOX_HEADER, b"\0\1"),
        build_box(b"iloc", FULL_BOX_HEADER, b"\x44\0", len(items).to_bytes(2), locations),
        build_box(b"iinf", FULL_BOX_HEADER, len(items).to_bytes(2), entries),
        build_box(b"iref", FULL_BOX_HEADER, *reference_boxes),
        build_box(b"iprp", build_box(b"ipco", *properties), association_box),
    )
    return file_type + build_box(b"mdat", *(item.data for item in items)) + meta


def build_grid_heic(*properties, width=120):
    """Return 2×2 tiles of COLORS, stored in reverse order, which extend beyond the image's 100 lines."""
    grid = Item(b"grid", struct.pack(">2xBBHH", 1, 1, width, 100), [build_size_box(width, 100), *properties])
    tiles = [create_coded_item(np.tile(color, (TILE_SIZE, TILE_SIZE, 1))) for color in COLORS[::-1]]
    return build_heic([grid, *tiles], [(b"dimg", 1, [5, 4, 3, 2])])


def decode_content(content):
    Path("a.heic").write_bytes(content)
    return decode_picture("a.heic")


@pytest.mark.parametrize(
    ("properties", "expected_shape", "expected_order"),
    [
        ([], (100, 120), [0, 1, 2, 3]),
        ([ROTATE_90_BOX], (120, 100), [1, 3, 0, 2]),
        ([ROTATE_90_BOX, MIRROR_LEFT_RIGHT_BOX], (120, 100), [3, 1, 2, 0]),
        ([build_clap_box(40, 100, x_offset=40), ROTATE_90_BOX], (40, 100), [1, 3, 1, 3]),
    ],
)
def test_grid_is_one_still_with_its_transformations(properties, expected_shape, expected_order):
    clip = decode_content(build_grid_heic(*properties))
    assert np.isnan(clip.duration)
    assert clip.frames.shape == (1, *expected_shape, 3)
    assert np.abs(read_quadrants(clip.frames[0]) - COLORS[expected_order]).max() <= MAX_COLOR_ERROR


@pytest.mark.parametrize(
    "color_box", [build_nclx_box(DISPLAY_P3, SRGB, 6), build_box(b"colr", b"prof", build_display_p3_profile())], ids=len
)
def test_color_properties_are_applied(color_box):
    item = create_coded_item(draw_quadrants(encode_display_p3(COLORS), TILE_SIZE, TILE_SIZE), color_box)
    assert np.abs(read_quadrants(decode_content(build_heic([item])).frames[0]) - COLORS).max() <= MAX_COLOR_ERROR


@pytest.mark.parametrize(("auxiliary_id", "expected_color"), [(b"1", (255, 255, 255)), (b"2", COLORS[0])])
def test_only_an_alpha_auxiliary_image_makes_pixels_transparent(auxiliary_id, expected_color):
    type_box = build_box(b"auxC", FULL_BOX_HEADER, b"urn:mpeg:hevc:2015:auxid:", auxiliary_id, b"\0")  # 2 is depth
    color_item = create_coded_item(np.tile(COLORS[0], (TILE_SIZE, TILE_SIZE, 1)))
    auxiliary_item = create_coded_item(np.zeros((TILE_SIZE, TILE_SIZE, 3), np.uint8), type_box)
    clip = decode_content(build_heic([color_item, auxiliary_item], [(b"auxl", 2, [1])]))
    assert np.abs(clip.frames.astype(int) - expected_color).max() <= MAX_COLOR_ERROR


@pytest.mark.parametrize(
    ("build_content", "expected_message"),
    [
        (lambda: build_grid_heic()[:-20], "corrupt or truncated"),
        (lambda: build_grid_heic(width=200), "4 tiles of 64×64 do not form its 200×100 image"),
        (lambda: build_grid_heic().replace(b"grid", b"iovl"), "neither HEVC nor a grid"),
        (lambda: build_grid_heic().replace(b"ftypheic", b"ftypmsf1"), "image sequence"),
        (lambda: build_grid_heic().replace(build_size_box(120, 100), build_size_box(20_000, 20_000)), "megapixels"),
    ],
)
def test_unreadable_file_is_rejected_with_its_cause(build_content, expected_message):
    with pytest.raises(ClipError, match=expected_message):
        decode_content(build_content())


def test_corrupt_metadata_raises_only_clip_error():
    content = build_grid_heic(ROTATE_90_BOX)

    @settings(max_examples=100, derandomize=True, database=None, deadline=None)
    @given(st.integers(content.index(b"meta") - 4, len(content) - 1), st.integers(0, 255))
    def parse_modified_file(offset, value):
        Path("a.heic").write_bytes(content[:offset] + bytes([value]) + content[offset + 1 :])
        with suppress(ClipError):
            read_heif_metadata("a.heic")

    parse_modified_file()
