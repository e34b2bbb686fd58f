"""What a file's header says about its audio streams: which belong together, and which carry the main audio."""

import re
from collections.abc import Sequence
from itertools import groupby

import av
from av.stream import Disposition

from adfeat.media.audio_layout import has_partial_layout

_SECONDARY_DISPOSITIONS = (
    Disposition.visual_impaired
    | Disposition.descriptions
    | Disposition.hearing_impaired
    | Disposition.comment
    | Disposition.clean_effects
    | Disposition.karaoke
    | Disposition.dependent
)
_AUDIO_DESCRIPTION_LANGUAGES = {"qad", "nar"}  # DVB's codes
_SECONDARY_TITLE_PATTERN = re.compile(r"\b(audio description|descriptive|commentary|m ?& ?e)\b", re.IGNORECASE)

StreamGroup = list[av.AudioStream]  # consecutive streams whose channels may form one mix


def group_audio_streams(streams: Sequence[av.AudioStream]) -> list[StreamGroup]:
    """Return the groups of `streams` in order of preference: main audio, then the default, then the file's order."""
    groups: list[StreamGroup] = []
    for _, service_streams in groupby(streams, lambda stream: (stream.language, _is_secondary(stream))):
        groups += _split_service(list(service_streams))
    return sorted(groups, key=_get_sort_key)


def has_channel_labels(group: StreamGroup) -> bool:
    """Return whether the layouts state each channel's role. Mono and stereo are only defaults for separate tracks."""
    return len(group) == 1 or any(stream.cctx and has_partial_layout(stream.cctx.layout) for stream in group)


def _split_service(streams: StreamGroup) -> list[StreamGroup]:
    if has_channel_labels(streams):
        return [streams]
    groups = [streams[:1]]
    for stream in streams[1:]:
        previous_stream = groups[-1][-1]
        channel_count = _get_channel_count(stream)
        is_discrete = channel_count == 1 or (channel_count == 2 and stream.cctx.codec.lossless)
        starts_default = _is_default(stream) and not _is_default(previous_stream)
        if is_discrete and channel_count == _get_channel_count(previous_stream) and not starts_default:
            groups[-1].append(stream)
        else:
            groups.append([stream])
    return groups


def _get_sort_key(group: StreamGroup) -> tuple[bool, ...]:
    stream = group[0]
    lacks_parameters = stream.cctx is not None and not stream.cctx.sample_rate
    return _is_secondary(stream), lacks_parameters, not _is_default(stream), Disposition.dub in stream.disposition


def _get_channel_count(stream: av.AudioStream) -> int:
    return stream.cctx.layout.nb_channels if stream.cctx else 0


def _is_default(stream: av.AudioStream) -> bool:
    return Disposition.default in stream.disposition


def _is_secondary(stream: av.AudioStream) -> bool:
    """Return whether the stream is audio description, commentary, or music and effects alone."""
    titles = " ".join(stream.metadata.get(key, "") for key in ("title", "name", "handler_name"))
    return bool(
        stream.disposition & _SECONDARY_DISPOSITIONS
        or stream.language in _AUDIO_DESCRIPTION_LANGUAGES
        or _SECONDARY_TITLE_PATTERN.search(titles)
    )
