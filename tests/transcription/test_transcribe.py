import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import adfeat
import adfit
from adfeat.errors import EncoderError
from adfeat.media.clip import SAMPLE_RATE
from adfeat.transcription.captions import CaptionRecognizer
from bench.synthetic_speech import find_japanese_font, synthesize_music, synthesize_speech, write_captioned_clip
from tests.helpers import invoke_cli
from tests.simulated_gpu import CPU_FP32

WHISPER_MODEL = "openai/whisper-tiny"
SILENCE = np.zeros(SAMPLE_RATE)


def require_dependency(is_installed, dependency_name):
    """Skip the test if the dependency is missing, or fail it in CI."""
    if is_installed:
        return
    message = f"{dependency_name} is not installed"
    if os.environ.get("CI"):
        pytest.fail(message)
    pytest.skip(message)


def write_speech_clip(path):
    require_dependency(shutil.which("espeak-ng"), "espeak-ng")
    waveform = synthesize_speech("Good morning. This is the best coffee in the world.")
    write_captioned_clip(Path(path), ["Fresh coffee", "Half price today"], waveform)


def read_output_table(path):
    return pd.read_csv(path, index_col="id", keep_default_na=False)


@pytest.mark.hub("openai/whisper-tiny")
def test_only_empty_cells_are_filled_and_marked():
    write_speech_clip("speech.mp4")
    write_captioned_clip(Path("music.mp4"), [""], synthesize_music(seed=0))
    write_captioned_clip(Path("silence.mp4"), [""], SILENCE)
    Path("ads.csv").write_text("video,text\nspeech.mp4,\nmusic.mp4,Manual\nsilence.mp4,\nmissing.mp4,\n")

    invoke_cli("adfeat transcribe ads.csv --out out/transcribed.csv --model", WHISPER_MODEL, exit_status=3)

    output = read_output_table("out/transcribed.csv")
    assert output.text.tolist() == ["Fresh coffee Half price today", "Manual", "", ""]
    assert "in the world" in output.narration["speech"].lower()
    assert output.narration.drop("speech").tolist() == ["", "", ""]
    assert output.machine_made.tolist() == ["text narration", "narration", "text narration", ""]


@pytest.mark.hub("openai/whisper-tiny")
def test_resuming_keeps_saved_cells_and_fills_the_remaining_rows():
    write_speech_clip("speech.mp4")
    Path("out").mkdir()
    Path("out/transcribed.csv").write_text(
        "id,video,text,narration,machine_made\n"
        "corrected,../speech.mp4,Corrected,,text narration\n"
        "pending,../speech.mp4,,,\n"
    )
    Path("ads.csv").write_text("id,video,text\ncorrected,speech.mp4,Conflicting\npending,speech.mp4,\n")

    result = invoke_cli("adfeat transcribe ads.csv --out out/transcribed.csv --model", WHISPER_MODEL)

    assert "Filled 2 cells" in result.stdout
    assert "has another: text of corrected." in result.stderr
    output = read_output_table("out/transcribed.csv")
    assert output.text.tolist() == ["Corrected", "Fresh coffee Half price today"]
    assert output.narration["corrected"] == ""


def test_existing_table_that_is_not_a_transcription_is_not_overwritten():
    table_text = "id,video\na,a.mp4\n"
    Path("ads.csv").write_text(table_text)
    Path("other.csv").write_text(table_text)

    result = invoke_cli("adfeat transcribe ads.csv --out other.csv", exit_status=1)

    assert "not overwritten" in result.stderr
    assert Path("other.csv").read_text() == table_text


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"language": "jap"}, 'Did you mean "ja"'),
        ({"language": "German"}, 'Did you mean "de"'),
        ({"model": "./absent"}, "--model: .*absent: no such directory"),
        ({"model": "bert"}, "--model: bert is not a multilingual Whisper model"),
    ],
)
def test_invalid_model_or_language_is_rejected_before_any_clip_is_read(tiny_encoders, options, expected_message):
    Path("bert").symlink_to(tiny_encoders.text)
    Path("ads.csv").write_text("video\nmissing.mp4\n")

    with pytest.raises(EncoderError, match=expected_message):
        adfeat.transcribe("ads.csv", "transcribed.csv", **options)


def test_onnxruntime_is_imported_with_its_telemetry_disabled(monkeypatch):
    class ImportInterceptor:
        def find_spec(self, name, *_):
            raise ImportError(f"{name} with ORT_DISABLE_TELEMETRY={os.environ['ORT_DISABLE_TELEMETRY']}")

    with monkeypatch.context() as patch, pytest.raises(ImportError) as error:
        patch.setenv("ORT_DISABLE_TELEMETRY", "0")
        patch.delitem(sys.modules, "onnxruntime", raising=False)
        patch.setattr(sys, "meta_path", [ImportInterceptor()])
        CaptionRecognizer(CPU_FP32)

    assert str(error.value) == "onnxruntime with ORT_DISABLE_TELEMETRY=1"


def test_japanese_captions_are_recognized():
    require_dependency(shutil.which("fc-list") and find_japanese_font(), "a Japanese font")
    caption = "新発売の缶コーヒー"
    write_captioned_clip(Path("a.mp4"), [caption], SILENCE, find_japanese_font())
    Path("ads.csv").write_text("video,narration\na.mp4,Manual\n")

    adfeat.transcribe("ads.csv", "transcribed.xlsx")

    assert pd.read_excel("transcribed.xlsx", engine="openpyxl").text[0] == caption


@pytest.mark.hub("openai/whisper-tiny")
def test_predict_transcribes_a_new_clip(extracted_dataset, monkeypatch):
    monkeypatch.setattr("adfeat.transcription.table.DEFAULT_MODEL", WHISPER_MODEL)
    write_captioned_clip(Path("new.mp4"), ["Spring sale"], synthesize_music(seed=1))

    scores = adfit.predict(extracted_dataset.model_directory, "new.mp4", transcribe=True).table

    assert scores.missing_inputs[0] == "narration grp category"
