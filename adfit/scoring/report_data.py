"""Collecting what the report of compare or explain shows."""

from adfit.results import Comparison, ScoringReport
from adfit.scoring.comparison import select_shared_inputs
from adfit.scoring.explanation import explain_ads
from adfit.scoring.scorer import Scorer, ScoringBatch

MAX_REPORT_ADS = 24


def build_scoring_report(scorer: Scorer, batch: ScoringBatch, comparison: Comparison | None = None) -> ScoringReport:
    """Explain the first ads of `batch`. With `comparison`, use only the inputs that it used."""
    model = scorer.model
    ads = select_shared_inputs(model, batch.ads)[0] if comparison else batch.ads
    report_ads = ads.take(slice(MAX_REPORT_ADS))
    clips = {}
    if "frames" in ads.streams:
        frame_count = ads.streams["frames"].values.shape[1]
        clips = scorer.decode_frames(dict(zip(report_ads.ids, batch.clip_requests)), frame_count)
    return ScoringReport(
        explanations=explain_ads(model, report_ads, batch.durations, batch.failures),
        clips=clips,
        total_ad_count=len(ads),
        comparison=comparison,
        has_network=bool(model.predictor.networks),
        audio_pretraining_dataset=model.provenance.audio_pretraining_dataset,
    )
