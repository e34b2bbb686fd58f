"""Modalities and streams. A stream is one encoder's features for one modality.

A modality's first stream has the modality's name. Its other streams add a suffix, as in "frames_siglip".
"""

CLIP_MODALITIES = ("frames", "audio")
TEXT_MODALITIES = ("text", "narration")
ENCODED_MODALITIES = CLIP_MODALITIES + TEXT_MODALITIES


def get_modality(stream: str) -> str:
    return stream.partition("_")[0]
