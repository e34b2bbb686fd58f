from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
import torch.nn.functional as F
from safetensors import safe_open

import adfeat
from adfeat.encoders.networks.soundnet import SoundNet, load_soundnet
from adfeat.errors import TableError
from adfeat.media.clip import SAMPLE_RATE
from adfeat.pretraining import train
from adfeat.pretraining.audio_dataset import read_audio_dataset
from adfeat.pretraining.probe import run_linear_probe
from tests.helpers import invoke_cli

FREQUENCIES_HZ = {"drill": 300, "siren": 3000}
SAMPLE_RATES_HZ = (22_050, 48_000)
FILES_PER_FOLD = 8
TONE_SECONDS = 0.5


@pytest.fixture
def audio_table():
    """Write stereo tones in two folds as the UrbanSound8K directory `urban`. Return a table of the same files."""
    rng = np.random.default_rng(0)
    labels = list(FREQUENCIES_HZ)
    rows = []
    for index in range(2 * FILES_PER_FOLD):
        fold = 1 + index // FILES_PER_FOLD
        label = labels[index % 2]
        sample_rate = SAMPLE_RATES_HZ[index // 2 % 2]
        path = Path(f"urban/audio/fold{fold}/{index}.wav")
        write_stereo_tone(path, FREQUENCIES_HZ[label] * rng.uniform(0.9, 1.1), sample_rate)
        rows.append({"audio": str(path), "label": label, "fold": fold})
    table = pd.DataFrame(rows)
    filenames = [Path(path).name for path in table.audio]
    metadata = pd.DataFrame({"slice_file_name": filenames, "fold": table.fold, "class": table.label})
    Path("urban/metadata").mkdir()
    metadata.to_csv("urban/metadata/UrbanSound8K.csv", index=False)
    return table


def write_stereo_tone(path, frequency_hz, sample_rate):
    times = np.arange(int(TONE_SECONDS * sample_rate)) / sample_rate
    tone = np.sin(2 * np.pi * frequency_hz * times) / 3
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.stack([tone, tone], axis=1), sample_rate)


@pytest.fixture
def recorded_losses(monkeypatch):
    """A list that receives the loss of each training step."""
    losses = []
    compute_loss = train._PretrainingModel.compute_loss

    def compute_and_record_loss(*arguments):
        loss = compute_loss(*arguments)
        losses.append(loss.item())
        return loss

    monkeypatch.setattr(train._PretrainingModel, "compute_loss", compute_and_record_loss)
    return losses


@pytest.mark.usefixtures("audio_table")
def test_training_reduces_the_loss_and_updates_the_trunk(recorded_losses):
    seed = 1
    torch.manual_seed(seed)
    initial_network = SoundNet()

    adfeat.pretrain("urban", "trained.safetensors", steps=8, seed=seed, device="cpu")

    assert np.mean(recorded_losses[-3:]) < 0.75 * recorded_losses[0]
    trained_network = load_soundnet(Path("trained.safetensors"))
    for name in ("trunk.1.conv.weight", "trunk.2.conv.weight"):
        initial_weight = initial_network.get_parameter(name).flatten()
        trained_weight = trained_network.get_parameter(name).flatten()
        # Weight decay alone would give a similarity of 1, and a different initialization about 0.
        similarity = F.cosine_similarity(initial_weight, trained_weight, dim=0).item()
        assert 0.5 < similarity < 0.99, name


@pytest.mark.usefixtures("audio_table")
def test_holdout_fold_is_excluded_from_training_and_evaluated(monkeypatch):
    sampled_waveforms = set()
    sample_crop = train.sample_crop

    def record_and_sample_crop(waveform, rng):
        sampled_waveforms.add(waveform.tobytes())
        return sample_crop(waveform, rng)

    monkeypatch.setattr(train, "sample_crop", record_and_sample_crop)

    result = adfeat.pretrain("urban", "trained.safetensors", holdout="2", steps=2, credit="A. Author")

    first_fold = read_audio_dataset("urban").waveforms[:FILES_PER_FOLD]
    assert sampled_waveforms == {waveform.tobytes() for waveform in first_fold}
    assert result.sounds == FILES_PER_FOLD
    with safe_open("trained.safetensors", "numpy") as weights_file:
        assert weights_file.metadata() == {
            "sample_rate": "44100",
            "input_scale": "1.0",
            "trained_on": "urban: 8 sounds in 2 classes",
            "credit": "A. Author",
        }


@pytest.mark.parametrize(("mislabeled_count", "expected_accuracy"), [(0, 1.0), (2, 0.75)])
def test_linear_probe_reports_accuracy_on_the_holdout_fold(audio_table, mislabeled_count, expected_accuracy):
    mislabeled_rows = audio_table.query("fold == 2 and label == 'drill'").index[:mislabeled_count]
    audio_table.loc[mislabeled_rows, "label"] = "siren"
    audio_table.to_csv("sounds.csv", index=False)
    dataset = read_audio_dataset("sounds.csv")
    torch.manual_seed(0)

    assert run_linear_probe(SoundNet(), dataset, dataset.get_holdout_mask("2")) == expected_accuracy


@pytest.mark.usefixtures("audio_table")
def test_audio_is_downmixed_and_resampled():
    waveforms = read_audio_dataset("urban").waveforms

    assert {waveform.shape for waveform in waveforms} == {(TONE_SECONDS * SAMPLE_RATE,)}


@pytest.mark.parametrize(
    ("column_overrides", "holdout", "expected_message"),
    [
        ({"audio": "missing.wav"}, None, '"missing.wav" cannot be read as an audio file'),
        ({"label": ""}, None, "is not a label"),
        ({"label": "siren"}, None, "at least 2 distinct labels"),
        ({}, "3", 'fold "3" cannot be held out'),
        ({"fold": 1}, "1", 'fold "1" cannot be held out'),
    ],
)
def test_invalid_dataset_is_rejected(audio_table, column_overrides, holdout, expected_message):
    audio_table.assign(**column_overrides).to_csv("sounds.csv", index=False)

    with pytest.raises(TableError, match=expected_message):
        adfeat.pretrain("sounds.csv", "trained.safetensors", holdout=holdout, steps=1)


@pytest.mark.usefixtures("audio_table")
def test_extraction_accepts_pretrained_weights_and_caches_a_copy(tiny_encoder_arguments):
    invoke_cli("adfeat pretrain urban --out trained.safetensors --steps 1")

    invoke_cli("adfeat extract urban/audio/fold1 --audio trained.safetensors", *tiny_encoder_arguments)

    cached_path = next(Path("cache").rglob("soundnet.safetensors"))
    assert cached_path.read_bytes() == Path("trained.safetensors").read_bytes()


@pytest.mark.usefixtures("audio_table")
def test_extraction_rejects_a_file_that_is_not_soundnet_weights(tiny_encoder_arguments):
    Path("invalid.safetensors").write_text("not a weights file")

    result = invoke_cli(
        "adfeat extract urban/audio/fold1 --audio invalid.safetensors", *tiny_encoder_arguments, exit_status=1
    )

    assert "adfeat pretrain" in result.stderr
