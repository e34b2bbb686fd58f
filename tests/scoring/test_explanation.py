import json
from types import SimpleNamespace

import numpy as np
import pytest

import adfit
from adfeat.hashing import hash_file
from adfeat.store.index_file import load_index
from adfeat.store.shard_file import ShardEntry
from adfeat.store.shards import open_stores
from bench.synthetic_cache import SMALL_SHAPES, build_synthetic_cache
from tests.helpers import invoke_cli

IMPORTANT_FRAME_INDEX = 9
CLIP_SECONDS = 30.0


def add_silent_clip(path, frame_features, stores):
    """Write a placeholder clip, and cache `frame_features` for it."""
    path.write_text(path.name)
    clip_hash = hash_file(path)
    stores["frames"].write_shard([ShardEntry(clip_hash, CLIP_SECONDS, frame_features)])
    stores["audio"].write_shard([ShardEntry(clip_hash, CLIP_SECONDS, None)])
    return path


@pytest.fixture(scope="module")
def explanations(tmp_path_factory):
    """The outputs of `adfit explain`, with a target that depends only on frames, for three clips.

    `best` is the ad with the highest label. `single_frame` is black except for one frame of that ad. `outlier` has
    features unlike those of any training ad.
    """
    directory = tmp_path_factory.mktemp("explanation")
    cache_directory = directory / "cache"
    table = build_synthetic_cache(directory, 150, SMALL_SHAPES)
    adfit.train(directory / "ads.csv", "by_frames", directory / "run", cache_directory)

    best_id = table.id[table.by_frames.idxmax()]
    index = load_index(cache_directory)
    stores = open_stores(cache_directory, index.get_active_encoders())
    frame_features = np.ones(SMALL_SHAPES["frames"], np.float16)  # the synthetic cache's black frame
    frame_features[IMPORTANT_FRAME_INDEX] = stores["frames"].read_features([index.tables[0].ads[best_id].clip_hash])[
        0, 0
    ]
    outlier_features = frame_features * np.arange(frame_features.shape[1], dtype=np.float16)
    clip_paths = [
        add_silent_clip(directory / "single_frame.mp4", frame_features, stores),
        add_silent_clip(directory / "outlier.mp4", outlier_features, stores),
        directory / f"clips/{best_id}.mp4",
    ]
    path_options = ["--out", directory / "output", "--cache", cache_directory]
    ads = json.loads(invoke_cli("adfit explain --json", directory / "run", *clip_paths, *path_options).stdout)["ads"]
    return SimpleNamespace(
        single_frame=ads["single_frame"],
        outlier=ads["outlier"],
        best=ads[best_id],
        best_id=best_id,
        report=(directory / "output/report.html").read_text("utf-8"),
    )


def test_only_the_non_black_frame_has_importance(explanations):
    importance = np.array(explanations.single_frame["importance"]["by_frames"])
    assert importance[IMPORTANT_FRAME_INDEX] > 0.01
    assert np.abs(np.delete(importance, IMPORTANT_FRAME_INDEX)).max() < 1e-4


def test_frame_times_are_the_centers_of_equal_intervals(explanations):
    assert explanations.single_frame["seconds"] == pytest.approx(list(range(1, 30, 2)))


def test_attention_weights_sum_to_one(explanations):
    assert sum(explanations.single_frame["alpha"]) == pytest.approx(1)
    assert sum(explanations.single_frame["beta"].values()) == pytest.approx(1)


def test_score_is_attributed_to_the_relevant_modality(explanations):
    effects = explanations.best["without"]
    assert effects["frames"]["by_frames"] > 5 * abs(effects["audio"]["by_frames"])


def test_only_the_outlier_is_flagged(explanations):
    assert explanations.outlier["unusual"] == ["frames"]
    assert explanations.single_frame["unusual"] == []


def test_training_ad_is_not_its_own_neighbor(explanations):
    neighbor_ids = [neighbor["id"] for neighbor in explanations.best["similar"]]
    assert len(neighbor_ids) == 3
    assert explanations.best_id not in neighbor_ids


def test_report_has_no_thumbnails_for_undecodable_clips(explanations):
    assert 'data-ad="single_frame"' in explanations.report
    assert "data:image/jpeg" not in explanations.report


@pytest.fixture
def linear_explanation(dataset_copy):
    """Write a linear model to linear/, and return its explanation of one ad."""
    adfit.train("ads.csv", "liking", "linear", recipe=adfit.Recipe("linear"))
    return adfit.explain("linear", "ads.csv", cache="cache").ads["003"]


def test_linear_model_has_no_attention_weights(linear_explanation):
    assert linear_explanation.alpha is None
    assert linear_explanation.beta is None


def test_grp_curve_follows_the_simulated_effect(linear_explanation):
    curve = linear_explanation.grp_curve
    np.testing.assert_allclose(curve.scores["liking"], 0.1 * np.log(curve.grp), atol=0.04)


def test_command_prints_the_importance_caveat_for_a_linear_model(linear_explanation):
    assert "Signs and ranks" in invoke_cli("adfit explain linear clips/003.mp4").stdout
