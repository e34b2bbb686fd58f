"""The thumbnails and importance bars of an ad's filmstrip."""

import base64
import io
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from PIL import Image

from adfeat.media.clip import DecodedClip
from adfit.report.formatting import format_signed
from adfit.results import Explanation

_THUMBNAIL_SIZE = 128  # pixels, of the longer side
_JPEG_QUALITY = 80
_LABEL_SCALE_FACTOR = 3  # of the largest bar, which sets the labels' decimals


@dataclass(frozen=True)
class ImportanceBar:
    time_seconds: float
    label: str
    height: float  # in [-1, 1], on a scale that all the ads of a page share


def build_importance_bars(ads: Mapping[str, Explanation], target: str) -> dict[str, list[ImportanceBar]]:
    """Return the bars of each ad that has frames."""
    series = {
        ad_id: (ad.seconds, ad.importance[target])
        for ad_id, ad in ads.items()
        if ad.importance and ad.seconds is not None
    }
    max_magnitude = max((np.abs(values).max() for _, values in series.values()), default=0.0) or 1.0
    bars = {}
    for ad_id, (times, values) in series.items():
        labels = (format_signed(value, _LABEL_SCALE_FACTOR * max_magnitude) for value in values)
        bars[ad_id] = list(map(ImportanceBar, times, labels, values / max_magnitude))
    return bars


def encode_thumbnails(clip: DecodedClip | None) -> list[str]:
    """Return a JPEG data URI for each sampled frame."""
    if clip is None or clip.frames is None:
        return []
    width = round(_THUMBNAIL_SIZE * min(1, clip.aspect_ratio)) or 1
    height = round(_THUMBNAIL_SIZE / max(1, clip.aspect_ratio)) or 1
    uris = []
    for frame in clip.frames:
        buffer = io.BytesIO()
        Image.fromarray(frame).resize((width, height)).save(buffer, "JPEG", quality=_JPEG_QUALITY)
        uris.append(f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}")
    return [uris[index] for index in clip.frame_indices]
