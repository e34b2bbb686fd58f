import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from scipy.stats import norm

import adfeat
import adfit
from adfeat.progress import SILENT
from adfit.data.features import StreamFeatures
from adfit.model.checkpoint import load_model, serialize_model
from adfit.model.export.conversion import export_model
from adfit.model.export.reference_summary import summarize_reference_set
from adfit.model.export.synthetic_points import compute_shared_axes
from adfit.model.reference_set import ReferenceSet
from adfit.scoring.scorer import Scorer
from adfit.scoring.table import read_scoring_table
from bench.synthetic_cache import SMALL_SHAPES, build_synthetic_cache
from tests.helpers import invoke_cli

AD_COUNT = 160
TRAINING_COUNT = 120
TEXT_WIDTH = 256  # more dimensions than ads, as with real encoders
TARGETS = ["curved", "random"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A synthetic model with a network, and its export. Three ads have narration, and one has the category "secret"."""
    directory = tmp_path_factory.mktemp("export")
    rng = np.random.default_rng(0)
    table = build_synthetic_cache(directory, AD_COUNT, SMALL_SHAPES | {"text": (TEXT_WIDTH,)})
    log_grp = np.log(table.grp) - 5.5
    table["curved"] = np.cos(1.5 * log_grp) + rng.normal(0, 0.1, AD_COUNT)
    table["random"] = rng.normal(size=AD_COUNT)
    table["split"] = np.where(table.index < TRAINING_COUNT, "train", "test")
    table["category"] = ["secret", *np.resize(["a", "a", "a", "a", "a", "b"], AD_COUNT - 1)]
    table.loc[3:, "narration"] = ""
    table.to_csv(directory / "ads.csv", index=False)
    adfit.train(directory / "ads.csv", TARGETS, directory / "run", directory / "cache", recipe=adfit.Recipe(epochs=1))
    deviations = adfit.export(directory / "run", directory / "export")
    with Scorer(directory / "run", directory / "cache") as scorer:
        ads = scorer.load_batch(read_scoring_table(scorer.model, directory / "ads.csv")).ads
    return SimpleNamespace(
        directory=directory,
        table=table,
        deviations=deviations,
        original=scorer.model,
        exported=load_model(directory / "export"),
        training_ads=ads.take(slice(TRAINING_COUNT)),
        test_ads=ads.take(slice(TRAINING_COUNT, None)),
    )


def use_network_alone(model):
    return replace(model, predictor=replace(model.predictor, network_weight=np.ones(len(TARGETS))))


def compute_max_similarity(model_directory, points, original_mean):
    """Return the largest absolute cosine between a centered point and a row or column of any stored tensor."""
    vectors = []
    for tensor in safetensors.torch.load_file(model_directory / "model.safetensors").values():
        if tensor.ndim <= 2:
            matrix = torch.atleast_2d(tensor).float()
            vectors += [rows for rows in (matrix, matrix.T) if rows.shape[1] == points.shape[1]]
    stored = torch.cat(vectors)
    candidates = torch.nn.functional.normalize(torch.cat([stored, stored - original_mean]))
    return float((candidates @ torch.nn.functional.normalize(points - original_mean).T).abs().max())


def test_export_names_no_ad_and_no_rare_category(run):
    files = {path.name: path.read_bytes() for path in (run.directory / "export").iterdir()}
    assert files.keys() == {"model.json", "model.safetensors"}
    for text in (b"ad000", b"secret", str(run.directory).encode()):
        assert text not in files["model.json"]


def test_no_stored_vector_is_near_a_training_ad(run):
    points = run.training_ads.streams["text"].pooled[run.training_ads.streams["text"].row_indices].float()
    assert compute_max_similarity(run.directory / "run", points, points.mean(0)) > 0.999
    # Ads vary in 12 latent dimensions, so a random point along them has a cosine of up to about 0.9 with some ad.
    assert compute_max_similarity(run.directory / "export", points, points.mean(0)) < 0.95


def test_no_inducing_point_is_a_metadata_row(run):
    original, exported = (
        model.predictor.gaussian_process.terms["cast"].space for model in (run.original, run.exported)
    )
    distances = torch.cdist(exported.inducing_points.float(), original.inducing_points.float())
    assert distances.min() > 1e-3


def test_no_stored_value_is_a_label(run):
    stored = run.exported.reference_set.labels.numpy().ravel()
    assert np.abs(stored[:, None] - run.table[TARGETS].to_numpy().ravel()).min() > 1e-7


def test_linear_weights_cannot_be_solved_for_the_labels(run):
    def compute_explained_variance(model):
        term = model.predictor.gaussian_process.terms["text"]
        points = term.space.transform_features(run.training_ads.streams["text"]).double().numpy()
        dual = np.linalg.lstsq(points.T, term.linear_weights[:, 1].double().numpy(), rcond=1e-3)[0]
        return np.corrcoef(dual, run.table["random"][:TRAINING_COUNT])[0, 1] ** 2

    assert compute_explained_variance(run.original) > 0.8
    assert compute_explained_variance(run.exported) < 0.4


def test_outlier_is_not_a_shared_axis():
    generator = torch.Generator().manual_seed(0)
    points = torch.zeros(100, 8)
    points[:, :2] = torch.randn(100, 2, generator=generator)
    points[0] = 1000 * torch.eye(8)[7]
    axes = compute_shared_axes(points)
    assert axes.shape == (8, 2)
    assert axes[7].abs().max() < 1e-4


def test_held_out_deviation_is_small_and_near_its_estimate(run):
    original, exported = (model.predictor.predict_scores(run.test_ads) for model in (run.original, run.exported))
    deviation = np.sqrt(((original - exported) ** 2).mean(0)) / run.original.calibration.rmse
    assert deviation.max() < 0.6
    assert deviation == pytest.approx(run.deviations.deviation.to_numpy(), abs=0.15)


def test_effect_that_is_nonlinear_in_metadata_is_kept(run):
    scores = run.exported.predictor.predict_scores(run.test_ads)[:, 0]
    assert np.corrcoef(scores, run.table.curved[TRAINING_COUNT:])[0, 1] > 0.9


def test_intervals_widen_by_the_deviation_in_quadrature(run):
    expected = run.original.calibration.half_width * np.sqrt(1 + run.deviations.deviation.to_numpy() ** 2)
    assert run.exported.calibration.half_width == pytest.approx(expected)
    assert (run.exported.calibration.half_width > run.original.calibration.half_width).all()


def test_network_keeps_its_scores_without_the_rare_category_and_stream(run):
    original = use_network_alone(run.original)
    exported, _ = export_model(original, SILENT)
    expected = original.predictor.predict_scores(run.test_ads)
    assert exported.predictor.predict_scores(run.test_ads) == pytest.approx(expected, abs=1e-4)
    assert not any(
        tensor.any() for tensor in exported.predictor.networks[0].branches["narration"].state_dict().values()
    )


def test_model_without_a_gaussian_process_loses_only_the_rare_category(run):
    original = use_network_alone(run.original)
    exported, _ = export_model(replace(original, predictor=replace(original.predictor, gaussian_process=None)), SILENT)
    assert {column.name: column.categories for column in exported.predictor.columns}["category"] == ["a", "b"]


def test_only_a_large_category_has_percentiles(run):
    percentiles = run.exported.reference_set.compute_category_percentiles(np.zeros((2, 2)), np.array(["a", "b"]))
    assert np.isnan(percentiles).tolist() == [[False, False], [True, True]]


def test_percentiles_follow_the_distribution_of_all_ads():
    labels = norm.ppf((np.arange(400) + 0.5) / 400)[:, None]
    categories = [""] * 360 + ["best"] * 40
    reference_set = ReferenceSet(list(map(str, range(400))), categories, torch.from_numpy(labels), {})
    scores = np.array([[-1.5], [0], [1.0]])
    percentiles = summarize_reference_set(reference_set, []).compute_percentiles(scores)
    assert percentiles == pytest.approx(100 * norm.cdf(scores), abs=1)


def test_unusual_features_are_flagged_and_held_out_ones_are_not(run):
    detector = run.exported.reference_set.novelty_detectors["text"]
    features = run.test_ads.streams["text"]
    reversed_values = 3 * features.pooled.flip(1) - 2
    assert len(detector.find_outliers(features)) <= 1
    assert len(detector.find_outliers(StreamFeatures(reversed_values, reversed_values, features.row_indices))) == 40


def test_talents_read_options_and_the_path_of_embedded_weights_are_left_out(run):
    provenance = run.original.provenance
    provenance = replace(
        provenance,
        encoders=provenance.encoders | {"audio": replace(provenance.encoders["audio"], source="/home/secret/a.bin")},
        talents={"secret": [("", 0.5)]},
        read_options=adfeat.ReadOptions(sheet="secret"),
    )
    exported, _ = export_model(replace(run.original, provenance=provenance), SILENT)
    assert b"secret" not in serialize_model(exported)["model.json"]
    assert exported.provenance.encoders["audio"].digest == provenance.encoders["audio"].digest


def test_format_1_model_exports_without_its_table_or_cache(format_1_copy):
    Path("cache").rename("moved")
    assert "deviation / RMSE" in invoke_cli("adfit export model --out client").stdout
    columns = json.loads(Path("client/model.json").read_bytes())["predictor"]["columns"]
    assert (columns[0]["low"], columns[0]["high"]) == (70, 1400)  # grp ranges from 73 to 1,384
    scores = adfit.predict("client", "ads.csv", cache="moved").table
    assert np.corrcoef(scores.willingness, pd.read_csv("expected.csv").willingness)[0, 1] > 0.9


def test_export_compares_and_explains_new_clips_without_similar_ads(extracted_dataset):
    adfit.export(extracted_dataset.model_directory, "client")
    table = pd.DataFrame({"id": ["low", "high"], "grp": [30, 900]})
    table["video"] = str(extracted_dataset.directory / "clips/000.mp4")
    assert adfit.compare("client", table).targets["liking"].winner == "high"
    assert adfit.explain("client", table, "why").ads["low"].similar == []
    assert "similar past ads" not in Path("why/report.html").read_text()


@pytest.mark.parametrize(("model", "out", "message"), [("run", "run", "not empty"), ("export", "new", "already")])
def test_non_empty_output_directory_or_second_export_is_rejected(run, model, out, message):
    with pytest.raises(adfeat.AdeffectError, match=message):
        adfit.export(run.directory / model, run.directory / out)
