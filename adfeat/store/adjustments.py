"""The stored form of a clip's adjustments, and reading them for ads."""

import json
from collections.abc import Iterable
from dataclasses import replace

from adfeat.media.adjustments import Adjustments
from adfeat.modalities import CLIP_MODALITIES
from adfeat.schema import Schema, define_record
from adfeat.store.index import AdRecord
from adfeat.store.shards import Stores

_TUPLE_SCHEMA = Schema(list, tuple)
_ADJUSTMENTS_SCHEMA = define_record(
    Adjustments,
    {
        "start": "start",
        "end": "end",
        "file_duration": "file_duration",
        "crop": ("crop", _TUPLE_SCHEMA),
        "loudness_lufs": "loudness_lufs",
        "gain_db": "gain_db",
        "notes": ("notes", _TUPLE_SCHEMA),
    },
)


def serialize_adjustments(adjustments: Adjustments) -> str:
    return json.dumps(_ADJUSTMENTS_SCHEMA.dump(adjustments))


def read_adjustments(records: Iterable[AdRecord], stores: Stores) -> list[Adjustments]:
    """Return each ad's adjustments. They are empty for an ad without a clip, and in shards of format 1."""
    keys = [record.clip_key for record in records]
    stored_columns = [
        stores[stream].read_adjustments(keys) if stream in stores else [""] * len(keys) for stream in CLIP_MODALITIES
    ]
    return list(map(_merge_streams, *stored_columns))


def _merge_streams(stored_for_frames: str, stored_for_audio: str) -> Adjustments:
    """The frames and the audio may come from separate decodes, which know only the crop or only the loudness."""
    frames = _parse_adjustments(stored_for_frames or stored_for_audio)
    if not stored_for_audio or stored_for_audio == stored_for_frames:
        return frames
    audio = _parse_adjustments(stored_for_audio)
    notes = tuple(dict.fromkeys(frames.notes + audio.notes))
    return replace(frames, loudness_lufs=audio.loudness_lufs, gain_db=audio.gain_db, notes=notes)


def _parse_adjustments(stored: str) -> Adjustments:
    return _ADJUSTMENTS_SCHEMA.load(json.loads(stored)) if stored else Adjustments()
