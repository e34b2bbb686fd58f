"""Character error rates of `adfeat transcribe` on synthetic speech and captions with known text."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from adfeat.media.clip import SAMPLE_RATE
from adfeat.table.text import normalize_text
from bench.context import BenchmarkContext, print_result
from bench.synthetic_speech import find_japanese_font, synthesize_music, synthesize_speech, write_captioned_clip
from bench.timing import measure_cli


@dataclass(frozen=True)
class Script:
    narration: str
    captions: list[str]
    pronunciation: str | None = None  # in kana, because espeak-ng cannot read kanji


SCRIPTS_BY_VOICE = {
    "en-us": [
        Script("Start your morning with the smooth taste of fresh coffee.", ["Fresh every day", "Now only $2.99"]),
        Script("The new family car has room for everyone and everything.", ["Seven seats", "Book a test drive"]),
        Script("Open an account today and pay no fees for a whole year.", ["No monthly fees", "Terms apply"]),
        Script("Our spring sale ends on Sunday, so hurry while stocks last.", ["SPRING SALE", "Up to 50% off"]),
        Script(
            "Nothing cleans your kitchen faster, or leaves it smelling better.", ["Cuts through grease", "Lemon scent"]
        ),
        Script("Call now and we will deliver your dinner to your door.", ["Free delivery", "Order online"]),
    ],
    "ja": [
        Script("新しいコーヒーをどうぞ", ["新発売の缶コーヒー", "まろやかな味わい"], "あたらしい コーヒーを どうぞ"),
        Script("家族の笑顔を乗せて走る", ["家族の笑顔", "試乗キャンペーン実施中"], "かぞくの えがおを のせて はしる"),
        Script("今すぐお電話ください", ["送料無料", "今なら1,980円"], "いますぐ おでんわ ください"),
        Script("春のセールが始まりました", ["春の大感謝祭", "詳しくはウェブで"], "はるの セールが はじまりました"),
    ],
}

_BACKGROUND_MUSIC_GAIN = 0.3
_BACKGROUND_MUSIC_SECONDS = 15  # longer than any narration
_NO_SPEECH_GROUP = "no-speech"
_NO_SPEECH_SECONDS = 10
_MUSIC_CLIP_COUNT = 6
_NOISE_STD = 0.05


def benchmark_transcription(context: BenchmarkContext) -> None:
    """Measure the error rates, the false positives and the time per clip."""
    directory = context.directory
    clips = write_benchmark_clips(directory)
    table_path = directory / "ads.csv"
    output_path = directory / "transcribed.csv"
    clips.to_csv(table_path, index=False)
    usage = measure_cli("adfeat", "transcribe", table_path, "--out", output_path)
    for group_name, rows in pd.read_csv(output_path).fillna("").groupby("group"):
        if group_name == _NO_SPEECH_GROUP:
            _report_false_positives(rows)
        else:
            _report_error_rates(group_name, rows)
    print_result("time", f"{usage.seconds / len(clips):.1f} s per clip")


def write_benchmark_clips(directory):
    """Write the clips into `directory` and return an ads table with their expected narration and captions."""
    rows = [*_write_speech_clips(directory), *_write_no_speech_clips(directory)]
    return pd.DataFrame(rows, columns=["video", "group", "expected_narration", "expected_text"])


def _write_speech_clips(directory):
    font_path = find_japanese_font()
    for voice, scripts in SCRIPTS_BY_VOICE.items():
        for index, script in enumerate(scripts):
            speech = synthesize_speech(script.pronunciation or script.narration, voice)
            music = synthesize_music(index, _BACKGROUND_MUSIC_SECONDS)[: len(speech)]
            waveform = speech + _BACKGROUND_MUSIC_GAIN * music
            path = write_captioned_clip(directory / f"{voice}{index}.mp4", script.captions, waveform, font_path, index)
            yield path, voice, script.narration, " ".join(script.captions)


def _write_no_speech_clips(directory):
    sample_count = _NO_SPEECH_SECONDS * SAMPLE_RATE
    waveforms = [synthesize_music(seed, _NO_SPEECH_SECONDS) for seed in range(_MUSIC_CLIP_COUNT)]
    waveforms.append(np.random.default_rng(0).normal(0, _NOISE_STD, sample_count))
    waveforms.append(np.zeros(sample_count))
    for index, waveform in enumerate(waveforms):
        path = write_captioned_clip(directory / f"{_NO_SPEECH_GROUP}{index}.mp4", [""], waveform, seed=index)
        yield path, _NO_SPEECH_GROUP, "", ""


def _report_false_positives(rows):
    narration_count = (rows.narration != "").sum()
    caption_count = (rows.text != "").sum()
    print_result(
        "music, noise and silence", f"{narration_count} of {len(rows)} got narration, {caption_count} captions"
    )


def _report_error_rates(voice, rows):
    speech_error_rate = compute_character_error_rate(rows.expected_narration, rows.narration)
    caption_error_rate = compute_character_error_rate(rows.expected_text, rows.text)
    print_result(f"{voice}, {len(rows)} clips", f"speech {speech_error_rate:.1%}, captions {caption_error_rate:.1%}")


def compute_character_error_rate(references, hypotheses):
    """Return the number of edits per reference character, ignoring case, spaces and punctuation."""
    edit_count = 0
    character_count = 0
    for reference, hypothesis in zip(references, hypotheses):
        reference_characters = _extract_alphanumerics(reference)
        edit_count += _compute_edit_distance(reference_characters, _extract_alphanumerics(hypothesis))
        character_count += len(reference_characters)
    return edit_count / character_count


def _extract_alphanumerics(text):
    return "".join(filter(str.isalnum, normalize_text(text)))


def _compute_edit_distance(reference, hypothesis):
    """Return the Levenshtein distance."""
    previous_row = list(range(len(hypothesis) + 1))
    for row_index, expected in enumerate(reference, 1):
        current_row = [row_index]
        for column_index, actual in enumerate(hypothesis):
            substitution_cost = previous_row[column_index] + (expected != actual)
            deletion_cost = previous_row[column_index + 1] + 1
            insertion_cost = current_row[-1] + 1
            current_row.append(min(substitution_cost, deletion_cost, insertion_cost))
        previous_row = current_row
    return previous_row[-1]
