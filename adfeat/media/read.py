"""Decoding one file into a `DecodedClip`. The decoder backends differ only in how they obtain the sampled frames."""

from dataclasses import replace
from functools import partial

import av
import numpy as np

from adfeat.errors import ClipError
from adfeat.media.adjustments import Adjustments
from adfeat.media.audio import AudioTrackDecoder
from adfeat.media.audio_selection import scan_and_decode_audio
from adfeat.media.clip import DecodedClip, DecodeRequest
from adfeat.media.container import HeartbeatCallback, MediaContainer
from adfeat.media.frames import decode_sampled_frames
from adfeat.media.image import read_image
from adfeat.media.programme.audio_leader import measure_leader_and_tail
from adfeat.media.programme.audio_source import AudioSource
from adfeat.media.programme.crop import Crop
from adfeat.media.programme.frame_sampler import FrameSampler, VideoDecoder
from adfeat.media.programme.span import resolve_span, validate_span
from adfeat.media.programme.video_leader import decode_programme_frames
from adfeat.media.truncation import check_not_truncated, check_programme_not_truncated

_UNREAD_AUDIO_NOTE = "did not search for leader and tail, because the audio cannot be read"


def read_clip(
    request: DecodeRequest,
    decode_video: VideoDecoder = decode_sampled_frames,
    send_heartbeat: HeartbeatCallback = lambda: None,
) -> DecodedClip:
    """Decode a video, audio or image file in this process. Raises ClipError if it is invalid or exceeds a limit."""
    try:
        if image_clip := read_image(request, partial(read_clip, send_heartbeat=send_heartbeat), send_heartbeat):
            return image_clip
        reads_audio = request.decode_audio or request.isolate_programme
        return _read_container(request, decode_video, send_heartbeat, reads_audio)
    except av.FFmpegError as error:
        raise ClipError(f"it cannot be decoded ({error.strerror})") from error


def _read_container(
    request: DecodeRequest, decode_video: VideoDecoder, send_heartbeat: HeartbeatCallback, reads_audio: bool
) -> DecodedClip:
    with MediaContainer(request.path, send_heartbeat) as container:
        container.validate_header()
        try:
            tracks = _scan_and_decode_audio(container, reads_audio)
        except ClipError:
            if request.decode_audio or not reads_audio:
                raise
            # Invalid audio must not fail a request for frames alone. An error with another cause is raised again.
            clip = _read_container(request, decode_video, send_heartbeat, reads_audio=False)
            return _add_notes(clip, [_UNREAD_AUDIO_NOTE])
        check_not_truncated(container, request.expected_seconds)
        if container.video_stream is None:
            clip = _build_audio_clip(tracks, request)
        else:
            clip = _decode_video_clip(container, tracks, request, decode_video, reads_audio)
        check_programme_not_truncated(container, request, clip.adjustments)
        return _add_notes(clip, container.notes)


def _add_notes(clip: DecodedClip, notes: list[str]) -> DecodedClip:
    distinct_notes = tuple(dict.fromkeys([*clip.adjustments.notes, *notes]))
    return replace(clip, adjustments=replace(clip.adjustments, notes=distinct_notes))


def _scan_and_decode_audio(container: MediaContainer, reads_audio: bool) -> list[AudioTrackDecoder]:
    """Scan the packets, and decode the audio in the same pass if `reads_audio` or the file has no video."""
    if reads_audio or container.video_stream is None:
        return scan_and_decode_audio(container)
    container.scan_packets({})
    return []


def _build_audio_clip(tracks: list[AudioTrackDecoder], request: DecodeRequest) -> DecodedClip:
    origin_seconds = min((track.segments[0].start_seconds for track in tracks if track.segments), default=None)
    if origin_seconds is None:
        raise ClipError("it has no video, and no audio that can be decoded")
    file_seconds = max(track.end_seconds for track in tracks) - origin_seconds
    audio = AudioSource(tracks)
    leader_seconds = tail_seconds = 0.0
    if request.isolate_programme and (waveform := audio.mix_file(origin_seconds, file_seconds)) is not None:
        leader_seconds, tail_seconds = measure_leader_and_tail(waveform)
    start, end = map(float, resolve_span(request, file_seconds, leader_seconds, file_seconds - tail_seconds))
    adjustments = Adjustments(start, end, file_seconds)
    return audio.add_waveform(DecodedClip(end - start, adjustments=adjustments), origin_seconds, request)


def _decode_video_clip(
    container: MediaContainer,
    tracks: list[AudioTrackDecoder],
    request: DecodeRequest,
    decode_video: VideoDecoder,
    reads_audio: bool,
) -> DecodedClip:
    audio = AudioSource(tracks)
    sampler = FrameSampler(container, request, decode_video)
    # An audio-only request needs the frames too, because the waveform is aligned with the decoded timeline.
    mix_audio = audio.mix_timeline if request.isolate_programme and reads_audio else None
    timeline, frames_by_index = decode_programme_frames(container, request, sampler, mix_audio)
    validate_span(request, timeline.file_seconds)
    crop = sampler.detect_crop(timeline, frames_by_index) if request.isolate_programme else Crop()
    start, end = timeline.span_offsets
    crop_fractions = crop.left, crop.top, crop.right, crop.bottom
    adjustments = Adjustments(float(start), float(end), float(timeline.file_seconds), crop_fractions)
    clip = audio.add_waveform(DecodedClip(float(end - start), adjustments=adjustments), timeline.start_seconds, request)
    if not request.decode_audio:
        clip = replace(clip, waveform=None)
    if not request.decode_video:
        return clip
    distinct_indices = sorted(set(timeline.sampled_indices))
    frames = _stack_frames(sampler.crop_frames([frames_by_index[index] for index in distinct_indices], crop))
    row_by_index = {frame_index: row_index for row_index, frame_index in enumerate(distinct_indices)}
    frame_indices = tuple(row_by_index[frame_index] for frame_index in timeline.sampled_indices)
    return replace(clip, frames=frames, frame_indices=frame_indices, aspect_ratio=sampler.get_aspect_ratio(crop))


def _stack_frames(frames: list[np.ndarray]) -> np.ndarray:
    stacked_frames = np.empty((len(frames), *frames[0].shape), np.uint8)
    np.stack(frames, out=stacked_frames)  # `out` ensures C order, even for transposed frames
    return stacked_frames
