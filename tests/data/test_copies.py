import numpy as np
import pandas as pd
import pytest
import torch

from adfeat.demo.ads import generate_ad
from adfit.data.copies import AdContents, find_copies
from adfit.data.features import StreamFeatures
from adfit.data.neighbors import find_nearest_neighbors
from tests.data.helpers import build_table

STEP_COUNT = 15
WIDTH = 48
SCRIPT = "Every morning our bakers rise before the sun, so that your bread is still warm at the table."


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def generate_videos(rng, clip_count):
    return rng.normal(size=(clip_count, 1, WIDTH)) + rng.normal(size=(clip_count, STEP_COUNT, WIDTH))


def generate_stills(rng, clip_count):
    return rng.normal(size=(clip_count, 1, WIDTH)).repeat(STEP_COUNT, axis=1)


def add_noise(rng, clips, std=0.1):
    return clips + rng.normal(0, std, (len(clips), 1, WIDTH))


def build_stream(modality, clips):
    values = torch.from_numpy(clips if modality == "frames" else clips.transpose(0, 2, 1)).half()
    return StreamFeatures.from_values(modality, "mean", values, torch.arange(len(clips)))


def group_clips(**clips_by_modality):
    """Return the copy ids, numbered in order of appearance."""
    streams = {modality: build_stream(modality, clips) for modality, clips in clips_by_modality.items()}
    clip_hashes = np.arange(len(next(iter(streams.values())))).astype(str).astype(object)
    no_words = np.full(len(clip_hashes), "", object)
    return pd.factorize(find_copies(AdContents(clip_hashes, no_words, no_words, streams)))[0].tolist()


def group_words(has_clips, **columns):
    table = build_table(**columns)
    clip_hashes = table.ids if has_clips else [""] * len(table)
    return pd.factorize(find_copies(AdContents.from_table(table, clip_hashes, {})))[0].tolist()


@pytest.mark.parametrize("scale", [0.01, 100])
@pytest.mark.parametrize(
    ("modality", "generate_clips"),
    [("frames", generate_stills), ("frames", generate_videos), ("audio", generate_videos)],
)
@pytest.mark.parametrize("copy_counts", [[2] * 5 + [1] * 50, [3] * 300, [600] + [1] * 20, [40] * 6])
def test_copies_are_grouped_and_other_clips_are_not(rng, scale, modality, generate_clips, copy_counts):
    expected = np.repeat(np.arange(len(copy_counts)), copy_counts)
    clips = add_noise(rng, generate_clips(rng, len(copy_counts))[expected])
    assert group_clips(**{modality: scale * clips}) == expected.tolist()


def test_a_copy_shifted_by_one_time_step_is_grouped(rng):
    clips = generate_videos(rng, 30)
    shifted_clip = np.concatenate([clips[:1, 1:], clips[:1, -1:]], axis=1)
    assert group_clips(frames=np.concatenate([clips, shifted_clip])) == [*range(30), 0]


def test_videos_from_one_template_are_not_grouped(rng):
    template_clips = generate_stills(rng, 1) + rng.normal(0, 0.3, (100, STEP_COUNT, WIDTH))
    assert group_clips(frames=np.concatenate([template_clips, generate_videos(rng, 20)])) == list(range(120))


def test_a_gradual_series_of_stills_is_not_chained(rng):
    start, end = generate_stills(rng, 2)
    clips = start + np.linspace(0, 1, 200)[:, None, None] * (end - start)
    assert np.bincount(group_clips(frames=clips)).max() < 100


def test_shared_audio_does_not_group_different_pictures(rng):
    assert group_clips(frames=generate_videos(rng, 30), audio=generate_videos(rng, 1).repeat(30, 0)) == list(range(30))


def test_clips_with_one_static_picture_are_grouped_by_audio(rng):
    expected = [*range(30), 0]
    audio = add_noise(rng, generate_videos(rng, 30)[expected])
    assert group_clips(frames=generate_stills(rng, 1).repeat(31, 0), audio=audio) == expected


def test_one_video_with_different_audio_is_grouped(rng):
    expected = [*range(30), 0]
    assert group_clips(frames=generate_videos(rng, 30)[expected], audio=generate_videos(rng, 31)) == expected


def test_ads_without_clips_are_grouped_by_normalized_words():
    texts = ["Half price!", "half  price", "ＨＡＬＦ ＰＲＩＣＥ。", "50% off", "$50 off", "", "", "N/A", "N/A"]
    assert group_words(has_clips=False, text=texts) == [0, 0, 0, 1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("script", [SCRIPT, "毎朝、私たちの職人は日の出前に起きて、温かいパンを食卓へお届けします。"])
def test_one_script_on_different_clips_is_grouped(script):
    assert group_words(has_clips=True, narration=[script] * 8 + [""] * 32) == [0] * 8 + list(range(1, 33))


@pytest.mark.parametrize(("words", "ad_count"), [("[music]", 2), ("Because you deserve it", 8), (SCRIPT, 18)])
def test_boilerplate_does_not_group_different_clips(words, ad_count):
    assert group_words(has_clips=True, narration=[words] * ad_count + [""] * (40 - ad_count)) == list(range(40))


def test_a_placeholder_text_does_not_group_ads_without_clips():
    assert group_words(has_clips=False, text=["to follow"] * 30 + ["a", "b"]) == list(range(32))


def test_four_cuts_with_one_phrase_are_grouped():
    narrations = [f"Taste the feeling of summer {index // 4}" for index in range(160)]
    assert group_words(has_clips=True, narration=narrations) == [index // 4 for index in range(160)]


def test_the_stock_phrases_of_the_demo_form_no_large_group():
    table = pd.DataFrame([generate_ad(index).cells for index in range(160)])
    assert np.bincount(group_words(has_clips=True, text=table.text, narration=table.narration)).max() <= 8


def test_neighbors_in_a_forest_are_distinct_and_have_their_true_distances(rng):
    points = rng.normal(size=(1500, 4))
    distances, indices = find_nearest_neighbors(torch.from_numpy(points).float(), neighbor_count=3)
    expected = np.sort(np.linalg.norm(points[:200, None] - points, axis=2))[:, 1:4]
    np.testing.assert_allclose(distances, np.linalg.norm(points[:, None] - points[indices], axis=2), atol=1e-3)
    assert np.isclose(distances[:200], expected, atol=1e-3).mean() > 0.98
