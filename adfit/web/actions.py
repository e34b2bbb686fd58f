"""What the server's scoring thread does for a request."""

import tempfile
from pathlib import Path
from typing import Literal

import numpy as np
from starlette.datastructures import FormData

from adfeat.errors import AdeffectError
from adfeat.media.clip import DEFAULT_FRAME_COUNT, SAMPLE_RATE
from adfeat.media.write import write_clip
from adfeat.progress import Progress
from adfeat.schema import Document
from adfeat.table.ads import build_table_from_clips
from adfit.api import render_scoring_report
from adfit.report.documents import build_document, build_predictions_document
from adfit.scoring.comparison import compare_ads
from adfit.scoring.explanation import explain_ads
from adfit.scoring.scorer import Scorer
from adfit.scoring.scores import score_ads
from adfit.web.form import parse_upload_form

Action = Literal["predict", "compare", "explain"]

_WARM_UP_SHAPE = (DEFAULT_FRAME_COUNT, 32, 32, 3)
_WARM_UP_FRAME_RATE = 5


def handle_upload(
    scorer: Scorer, action: Action, form: FormData, include_report: bool, transcribe: bool, progress: Progress
) -> Document:
    """Return the response's JSON. The uploaded files are deleted before it returns."""
    model = scorer.model
    with tempfile.TemporaryDirectory(prefix="adfit-upload-") as directory:
        table = parse_upload_form(model, form, Path(directory))
        if action == "compare" and len(table) < 2:
            raise AdeffectError("A comparison takes two or more clips.")
        batch = scorer.load_batch(table, transcribe, progress, is_comparison=action == "compare")
        batch.raise_on_failures()
        comparison = None
        if action == "compare":
            comparison = compare_ads(model, batch.ads, batch.campaigns)
            document = build_document(comparison)
        elif action == "explain":
            document = build_document(explain_ads(model, batch.ads, batch.durations, batch.failures))
        else:
            scores = score_ads(model, batch.ads)
            ads = {ad_id: scores.get_ad(row_index) for row_index, ad_id in enumerate(scores.ids)}
            document = build_predictions_document(ads, model.provenance.is_synthetic)
        document["ids"] = table.ids
        if include_report:
            document["report"] = render_scoring_report(scorer, batch, comparison)
        return document


def warm_up_scorer(scorer: Scorer, progress: Progress) -> None:
    """Score a synthetic clip, so that the first request does not wait for the encoders to load."""
    rng = np.random.default_rng(0)
    frames = rng.integers(256, size=_WARM_UP_SHAPE, dtype=np.uint8)
    with tempfile.TemporaryDirectory(prefix="adfit-") as directory:
        clip_path = Path(directory) / "clip.mp4"
        write_clip(clip_path, frames, _WARM_UP_FRAME_RATE, rng.normal(0, 0.1, SAMPLE_RATE))
        table = build_table_from_clips([clip_path]).with_column("text", "ad").with_column("narration", "ad")
        batch = scorer.load_batch(table, progress=progress)
        batch.raise_on_failures()
        render_scoring_report(scorer, batch)
