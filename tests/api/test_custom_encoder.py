"""The encoder of docs/architecture.md works from extraction to reports once its one module is in the catalog."""

import importlib
import re
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import adfeat
import adfit
from adfeat.encoders import catalog
from adfeat.encoders.registry import list_specs
from adfeat.errors import EncoderError
from adfeat.media.write import write_clip
from tests.helpers import invoke_cli, read_feature_view

ARCHITECTURE_PAGE = Path(__file__).parents[2] / "docs" / "architecture.md"
AD_COUNT = 40
FRAME_COUNT = 5


@pytest.fixture
def install_encoder(tmp_path, monkeypatch):
    """Return a function that adds the page's example to the catalog, after applying (old, new) replacements."""
    module_directory = tmp_path / "catalog"
    module_directory.mkdir()
    monkeypatch.setattr(catalog, "__path__", [*catalog.__path__, str(module_directory)])
    Path("weights").mkdir()
    Path("weights/config.json").write_text('{"model_type": "mean_color"}')

    def install_module(*replacements):
        source = re.search(r"```python\n(.*?)```", ARCHITECTURE_PAGE.read_text(), re.DOTALL)[1]
        for old, new in replacements:
            assert old in source
            source = source.replace(old, new)
        (module_directory / "mean_color.py").write_text(source)
        importlib.invalidate_caches()
        list_specs.cache_clear()

    yield install_module
    sys.modules.pop(f"{catalog.__name__}.mean_color", None)
    list_specs.cache_clear()


@pytest.fixture(scope="module")
def tinted_ads(tmp_path_factory):
    """Clips of five plain frames. The label is the last frame's green level; each clip has its own red and blue."""
    directory = tmp_path_factory.mktemp("tinted")
    rng = np.random.default_rng(0)
    levels = rng.permutation(np.linspace(20, 235, AD_COUNT).round())
    paths = [directory / f"{index}.mp4" for index in range(AD_COUNT)]
    for path, level in zip(paths, levels):
        red, blue = rng.integers(20, 235, size=2)
        write_clip(path, [np.full((32, 32, 3), (red, green, blue), np.uint8) for green in (16, 32, 48, 64, level)], 1)
    return pd.DataFrame({"id": [path.stem for path in paths], "video": paths, "brightness": levels / 255})


def test_one_module_adds_an_encoder_with_its_own_frame_count(install_encoder, tinted_ads):
    install_encoder()
    tinted_ads.to_csv("ads.csv", index=False)
    invoke_cli("adfeat extract ads.csv --frames ./weights")
    expected = np.array([16 / 255, 32 / 255, 48 / 255, 64 / 255, tinted_ads.brightness[0]])
    np.testing.assert_allclose(read_feature_view("cache", "frames")["0"][:, 1], expected, atol=0.015)

    assert adfit.evaluate("ads.csv", "brightness", recipe=adfit.Recipe("linear")).targets["brightness"].model.r > 0.95
    adfit.train("ads.csv", "brightness", "run")
    brightest_path = tinted_ads.video[tinted_ads.brightness.idxmax()]
    explanation = adfit.explain("run", brightest_path, "report").ads[brightest_path.stem]
    assert explanation.seconds.tolist() == [0.5, 1.5, 2.5, 3.5, 4.5]
    assert len(explanation.alpha) == FRAME_COUNT
    assert explanation.importance["brightness"].argmax() == FRAME_COUNT - 1
    assert Path("report/report.html").read_text().count('alt="Frame') == FRAME_COUNT


@pytest.mark.parametrize("is_first", [True, False])
def test_encoders_with_different_frame_counts_share_a_model(install_encoder, tinted_ads, tiny_encoders, is_first):
    install_encoder()
    names = ["./weights", tiny_encoders.frames] if is_first else [tiny_encoders.frames, "./weights"]
    assert adfeat.extract(tinted_ads, encoders=adfeat.Choice(frames=names)).clips == AD_COUNT
    with h5py.File("cache/features.h5") as view:
        assert view["frames" if is_first else "frames_mean_color"].shape == (AD_COUNT, FRAME_COUNT, 3)
        assert view["frames_siglip" if is_first else "frames"].shape == (AD_COUNT, 15, 32)

    adfit.train(tinted_ads, "brightness", "run", recipe=adfit.Recipe(epochs=2))
    brightest = tinted_ads.nlargest(1, "brightness")
    explanation = adfit.explain("run", brightest, cache="cache").ads[brightest.id.item()]
    assert len(explanation.seconds) == (FRAME_COUNT if is_first else 15)
    assert explanation.seconds[explanation.importance["brightness"].argmax()] > 4


def test_features_of_an_undeclared_shape_are_refused(install_encoder, tinted_ads):
    install_encoder(("(5, 3)", "(5, 4)"))
    with pytest.raises(EncoderError, match=r"mean_color returned \(5, 3\), not \(5, 4\)"):
        adfeat.extract(tinted_ads[:1], encoders=adfeat.Choice(frames="./weights"))


def test_an_invalid_specification_is_refused_on_import(install_encoder):
    install_encoder(('pooling="mean"', 'pooling="none"'))
    with pytest.raises(ValueError, match="pooling"):
        list_specs()
