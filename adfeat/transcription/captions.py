"""Caption recognition with RapidOCR, whose bundled model supports Japanese and English, among other languages."""

import os
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np
from PIL import Image

from adfeat.encoders.device import Runtime
from adfeat.media.clip import DecodedClip
from adfeat.system import get_cpu_count
from adfeat.table.text import normalize_text

_MIN_CONFIDENCE = 0.75
_MIN_DETECTION_SIDE_PIXELS = 320
_FRAME_CHANGE_THRESHOLD = 48  # of 255: the largest pixel difference at which a frame counts as unchanged
_SIMILARITY_THRESHOLD = 0.8  # the fraction of matching characters at which two captions are duplicates
_MIN_SUBSTRING_LENGTH = 4  # characters
_MIN_ASCII_CAPTION_LENGTH = 2  # a single ASCII character is usually a shape misread as a letter


class CaptionRecognizer:
    def __init__(self, runtime: Runtime) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reads it once, as it loads
        import onnxruntime
        from rapidocr import RapidOCR

        onnxruntime.disable_telemetry_events()  # for Windows, and for a program that has already loaded it
        use_cuda = runtime.on_gpu and "CUDAExecutionProvider" in onnxruntime.get_available_providers()
        parameters = {
            "Global.log_level": "critical",
            "Global.text_score": _MIN_CONFIDENCE,
            "Global.use_cls": False,  # no orientation classifier: captions are not upside down
            "Det.limit_type": "min",
            "Det.limit_side_len": _MIN_DETECTION_SIDE_PIXELS,
            "EngineConfig.onnxruntime.use_cuda": use_cuda,
            "EngineConfig.onnxruntime.intra_op_num_threads": get_cpu_count(),
        }
        self._ocr = RapidOCR(params=parameters)

    def recognize_captions(self, clip: DecodedClip) -> str:
        """Return the distinct captions in `clip.frames`, in order of first appearance."""
        assert clip.frames is not None
        detections: list[tuple[str, float]] = []
        for frame in _skip_unchanged_frames(clip.frames):
            height = len(frame)
            display_width = max(1, round(height * clip.aspect_ratio))
            result = self._ocr(Image.fromarray(frame).resize((display_width, height)))
            detections.extend(zip(result.txts or (), result.scores or ()))
        return " ".join(deduplicate_captions(detections))


def _skip_unchanged_frames(frames: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the first frame, and each frame that differs from the last one yielded."""
    previous_frame = None
    for frame in frames:
        if previous_frame is None or np.abs(frame.astype(np.int16) - previous_frame).max() > _FRAME_CHANGE_THRESHOLD:
            yield frame
            previous_frame = frame


class _Caption(NamedTuple):
    text: str
    normalized_text: str  # alphanumeric characters only
    confidence: float

    @property
    def quality(self) -> tuple[int, float]:
        return len(self.normalized_text), self.confidence


def deduplicate_captions(detections: Iterable[tuple[str, float]]) -> list[str]:
    """Return one text per caption from (text, confidence) pairs: the longest, and of those the most confident."""
    captions: list[_Caption] = []
    for text, confidence in detections:
        normalized_text = "".join(filter(str.isalnum, normalize_text(text)))
        if len(normalized_text) < _MIN_ASCII_CAPTION_LENGTH and normalized_text.isascii():
            continue
        candidate = _Caption(text.strip(), normalized_text, confidence)
        duplicate_index = _find_duplicate_index(candidate, captions)
        if duplicate_index is None:
            captions.append(candidate)
        elif candidate.quality > captions[duplicate_index].quality:
            captions[duplicate_index] = candidate
    return [caption.text for caption in captions]


def _find_duplicate_index(candidate: _Caption, captions: list[_Caption]) -> int | None:
    for index, caption in enumerate(captions):
        if _is_same_caption(candidate.normalized_text, caption.normalized_text):
            return index
    return None


def _is_same_caption(first_text: str, second_text: str) -> bool:
    """Return whether the texts are similar or one contains the other. Texts with different numbers never match."""
    first_digits = "".join(filter(str.isdigit, first_text))
    second_digits = "".join(filter(str.isdigit, second_text))
    if first_digits and second_digits and first_digits != second_digits:
        return False
    shorter_text, longer_text = sorted((first_text, second_text), key=len)
    if len(shorter_text) >= _MIN_SUBSTRING_LENGTH and shorter_text in longer_text:
        return True
    return SequenceMatcher(None, first_text, second_text).ratio() >= _SIMILARITY_THRESHOLD
