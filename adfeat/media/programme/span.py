"""The span of a file that is its programme: the request's own start and end, or else the detected ones."""

from fractions import Fraction

from adfeat.errors import ClipError
from adfeat.media.clip import DecodeRequest

_MAX_END_EXCESS_SECONDS = 0.1  # a nominal duration may exceed the file's by a few frames

Seconds = Fraction | float


def validate_span(request: DecodeRequest, file_seconds: Seconds) -> None:
    """Raise ClipError unless the request's start and end are in order and inside a file of `file_seconds`."""
    start_seconds = request.start_seconds or 0
    end_seconds = file_seconds if request.end_seconds is None else request.end_seconds
    if 0 <= start_seconds < min(end_seconds, file_seconds) and end_seconds <= file_seconds + _MAX_END_EXCESS_SECONDS:
        return
    arguments = {"start": request.start_seconds, "end": request.end_seconds}
    values = " and ".join(f"{name}={value:g} s" for name, value in arguments.items() if value is not None)
    raise ClipError(
        f"the span with {values} is empty or outside the file, which lasts {float(file_seconds):.2f} s. "
        "Set start and end in seconds from the first frame"
    )


def resolve_span(
    request: DecodeRequest, file_seconds: Seconds, detected_start: Seconds, detected_end: Seconds
) -> tuple[Seconds, Seconds]:
    """Return the start and the end. The detected values are ignored if they leave no programme."""
    validate_span(request, file_seconds)
    stated_start = request.start_seconds or 0
    stated_end = file_seconds if request.end_seconds is None else min(request.end_seconds, file_seconds)
    start = detected_start if request.start_seconds is None else stated_start
    end = detected_end if request.end_seconds is None else stated_end
    return (start, end) if start < end else (stated_start, stated_end)
