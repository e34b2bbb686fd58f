"""Test pictures, their encoding in other color spaces, and the container boxes that PyAV cannot write."""

import struct
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from adfeat.media.clip import DecodeRequest
from adfeat.media.read import read_clip

COLORS = np.array([(200, 30, 30), (30, 170, 60), (40, 60, 190), (128, 128, 128)], np.uint8)
BT709_TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])  # BT.2087
BT709_TO_DISPLAY_P3 = np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]])
# ITU-T H.273
BT2020 = 9
DISPLAY_P3 = 12
SRGB = 13
PQ = 16
HLG = 18


def decode_picture(path, *decode_video, **request_fields):
    return read_clip(DecodeRequest(str(path), isolate_programme=False, **request_fields), *decode_video)


def draw_quadrants(colors=COLORS, width=96, height=64):
    """Return (height, width, channels) pixels with the four `colors` in row-major order."""
    return np.asarray(colors).reshape(2, 2, -1).repeat(height // 2, axis=0).repeat(width // 2, axis=1)


def read_quadrants(pixels):
    height, width, _ = pixels.shape
    return pixels[np.ix_([height // 4, height * 3 // 4], [width // 4, width * 3 // 4])].reshape(4, 3).astype(int)


def encode_pq(nits):
    power = (np.asarray(nits) / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def encode_bt2020(sdr_colors, transfer):
    """Return the signal in [0, 1] for 8-bit BT.709 colors, with SDR white at 203 nits in HDR (ITU-R BT.2408)."""
    linear = (np.asarray(sdr_colors) / 255) ** 2.4 @ BT709_TO_BT2020.T
    if transfer == PQ:
        return encode_pq(203 * linear)
    if transfer == HLG:
        display = linear * 203 / 1000
        scene = display * (display @ [0.2627, 0.6780, 0.0593])[:, np.newaxis] ** (1 / 1.2 - 1)
        log_segment = 0.17883277 * np.log(np.maximum(12 * scene, 1) - 0.28466892) + 0.55991073
        return np.where(scene <= 1 / 12, np.sqrt(3 * scene), log_segment)
    return linear ** (1 / 2.4)


def encode_display_p3(srgb_colors):
    """Return 8-bit Display P3 for sRGB colors, all of which must be above the curve's linear segment."""
    linear = ((srgb_colors / 255 + 0.055) / 1.055) ** 2.4 @ BT709_TO_DISPLAY_P3.T
    return (255 * (1.055 * linear ** (1 / 2.4) - 0.055)).round().astype(np.uint8)


def write_frames(path, frames, codec="libx264", options=None, rotation_degrees=0, **codec_attributes):
    """Encode `frames` at 25 Hz in their own pixel format, and return the Path."""
    with av.open(path, "w") as output:
        stream = output.add_stream(codec, 25, options or {})
        stream.cctx.width = frames[0].width
        stream.cctx.height = frames[0].height
        stream.cctx.pix_fmt = frames[0].format.name
        stream.cctx.thread_count = 1
        for name, value in codec_attributes.items():
            setattr(stream.cctx, name, value)
        if rotation_degrees:
            stream.set_display_rotation(rotation_degrees)
        for index, frame in enumerate(frames):
            frame.pts = index
            frame.time_base = Fraction(1, 25)
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return Path(path)


def build_box(box_type, *contents):
    content = b"".join(contents)
    return struct.pack(">I4s", len(content) + 8, box_type) + content


def add_sample_entry_box(path, box):
    """Append `box` to the sample entry of a MOV or MP4 file that has one track, and its `moov` box at the end."""
    content = bytearray(path.read_bytes())
    offsets = [content.rindex(b"moov") - 4]
    for box_type in (b"trak", b"mdia", b"minf", b"stbl", b"stsd"):
        offsets.append(content.index(box_type, offsets[-1]) - 4)
    entry_offset = offsets[-1] + 16
    entry_end = entry_offset + int.from_bytes(content[entry_offset : entry_offset + 4])
    for offset in (*offsets, entry_offset):
        struct.pack_into(">I", content, offset, int.from_bytes(content[offset : offset + 4]) + len(box))
    path.write_bytes(content[:entry_end] + box + content[entry_end:])


def build_nclx_box(primaries, transfer, matrix, is_full_range=False):
    return build_box(b"colr", b"nclx", struct.pack(">3HB", primaries, transfer, matrix, is_full_range << 7))


def build_clap_box(width, height, x_offset=0, y_offset=0):
    return build_box(b"clap", struct.pack(">8i", width, 1, height, 1, x_offset, 1, y_offset, 1))


def build_icc_profile(color_space, tags, device_class=b"mntr"):
    """Return a version 2 profile with the given tag contents by signature, and XYZ as its connection space."""
    white_point = encode_icc_numbers(0.9642, 1, 0.8249)
    tags = {b"wtpt": b"XYZ \0\0\0\0" + white_point, **tags}
    offset = 132 + 12 * len(tags)
    table = b""
    for signature, content in tags.items():
        table += struct.pack(">4sII", signature, offset, len(content))
        offset += len(content)
    header = struct.pack(">I4xI4s4s4s12x4s28x", offset, 0x02400000, device_class, color_space, b"XYZ ", b"acsp")
    return (header + white_point).ljust(128, b"\0") + len(tags).to_bytes(4) + table + b"".join(tags.values())


def encode_icc_numbers(*values):
    return b"".join(struct.pack(">i", round(value * 65536)) for value in values)


def build_display_p3_profile():
    curve = b"para\0\0\0\0\0\3\0\0" + encode_icc_numbers(2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045)
    colorants = {b"r": (0.5151, 0.2412, -0.0011), b"g": (0.2920, 0.6922, 0.0419), b"b": (0.1571, 0.0666, 0.7841)}
    tags = {name + b"XYZ": b"XYZ \0\0\0\0" + encode_icc_numbers(*xyz) for name, xyz in colorants.items()}
    return build_icc_profile(b"RGB ", tags | {name + b"TRC": curve for name in colorants})
