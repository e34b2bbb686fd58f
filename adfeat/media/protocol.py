"""The messages between a decoder process and its parent."""

from dataclasses import dataclass
from enum import Enum, auto

from adfeat.errors import ClipError
from adfeat.media.clip import DecodedClip, DecodeRequest

HEARTBEAT = "heartbeat"


@dataclass(frozen=True)
class DecoderRequest:
    request: DecodeRequest
    slot_index: int | None  # the shared memory slot for the arrays, or None to use the pipe
    gpu_index: int | None  # try this GPU's NVDEC before software


class NvdecStatus(Enum):
    UNUSED = auto()  # not requested, or the clip is unsupported
    DECODED = auto()
    FAILED = auto()  # on a clip that software decodes
    UNAVAILABLE = auto()  # the device or its driver library cannot be opened
    MISMATCH = auto()  # its frames differ from software's


@dataclass(frozen=True)
class NvdecReport:
    status: NvdecStatus = NvdecStatus.UNUSED
    cause: str = ""


@dataclass(frozen=True)
class DecoderResponse:
    result: DecodedClip | ClipError
    nvdec: NvdecReport
