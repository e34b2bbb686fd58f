"""Reads the labeled audio files for pretraining, from a table or an UrbanSound8K directory."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from math import gcd
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from scipy.signal import resample_poly

from adfeat.errors import TableError, format_suggestion
from adfeat.media.clip import SAMPLE_RATE
from adfeat.system import get_cpu_count
from adfeat.table.options import ReadOptions
from adfeat.table.read import read_sheet
from adfeat.table.sheet import Sheet
from adfeat.table.values import normalize_category

_MAX_AUDIO_SECONDS = 30  # per file
_MIN_CLASS_COUNT = 2
_URBANSOUND_COLUMNS = {"slice_file_name": "audio", "class": "label"}


@dataclass(frozen=True)
class AudioDataset:
    """One waveform, class and fold per audio file."""

    source_name: str  # for error messages: the path of the table or directory, if there is one
    waveforms: list[np.ndarray]  # mono at SAMPLE_RATE; float16, so that UrbanSound8K takes 3 GB
    class_indices: np.ndarray  # into the sorted distinct labels
    folds: np.ndarray  # strings; empty if the table has no `fold` column

    @property
    def class_count(self) -> int:
        return int(self.class_indices.max()) + 1

    def get_holdout_mask(self, holdout_fold: str | None) -> np.ndarray:
        """Return a boolean mask of the files in `holdout_fold`, which is all False if no fold is given."""
        if not holdout_fold:
            return np.zeros(len(self.waveforms), bool)
        holdout_mask = self.folds == normalize_category(holdout_fold)
        if holdout_mask.all() or not holdout_mask.any():
            suggestion = format_suggestion(holdout_fold, sorted(set(self.folds)))
            raise TableError(f'{self.source_name}: fold "{holdout_fold}" cannot be held out. {suggestion}')
        return holdout_mask

    def describe_training_set(self, training_mask: np.ndarray, dataset_name: str | None) -> str:
        """Return the `trained_on` metadata of a weights file, such as "ESC-10: 320 sounds in 10 classes"."""
        dataset_name = dataset_name or Path(self.source_name).name
        return f"{dataset_name}: {training_mask.sum():,} sounds in {self.class_count} classes"


def read_audio_dataset(source: str | Path | pd.DataFrame, options: ReadOptions | None = None) -> AudioDataset:
    """Read an UrbanSound8K directory, or a table with the columns `audio`, `label` and, optionally, `fold`."""
    if isinstance(source, str):
        source = Path(source)
    if isinstance(source, Path) and source.is_dir():
        return _read_urbansound_directory(source)
    sheet = read_sheet(source, ["audio"], options)
    base_directory = sheet.path.parent if sheet.path else Path()
    audio_paths = [base_directory / cell.replace("\\", "/") for cell in sheet.get_strings("audio")]
    return _load_dataset(sheet.name, sheet, audio_paths)


def _read_urbansound_directory(directory: Path) -> AudioDataset:
    sheet = read_sheet(directory / "metadata" / "UrbanSound8K.csv", ["audio"], ReadOptions(columns=_URBANSOUND_COLUMNS))
    audio_paths = [
        directory / "audio" / f"fold{fold}" / filename
        for fold, filename in zip(sheet.get_strings("fold"), sheet.get_strings("audio"))
    ]
    return _load_dataset(str(directory), sheet, audio_paths)


def _load_dataset(source_name: str, sheet: Sheet, audio_paths: list[Path]) -> AudioDataset:
    labels = sheet.parse_categories(sheet.require_column("label"))
    sheet.add_cell_errors("label", labels == "", "is not a label")
    with ThreadPoolExecutor(get_cpu_count()) as executor:
        waveforms = list(executor.map(_read_waveform, audio_paths))
    unreadable_indices = [index for index, waveform in enumerate(waveforms) if len(waveform) == 0]
    sheet.add_cell_errors("audio", unreadable_indices, "cannot be read as an audio file")
    sheet.raise_if_invalid()
    class_names, class_indices = np.unique(labels, return_inverse=True)
    if len(class_names) < _MIN_CLASS_COUNT:
        raise TableError(f"{sheet.name}: pretraining requires at least {_MIN_CLASS_COUNT} distinct labels.")
    return AudioDataset(source_name, waveforms, class_indices, sheet.parse_categories("fold"))


def _read_waveform(path: Path) -> np.ndarray:
    """Return mono float16 samples at SAMPLE_RATE, or an empty array if the file cannot be read."""
    try:
        with soundfile.SoundFile(path) as audio_file:
            sample_rate = audio_file.samplerate
            samples = audio_file.read(_MAX_AUDIO_SECONDS * sample_rate, "float32", always_2d=True)
    except soundfile.SoundFileError:
        return np.empty(0, np.float16)
    divisor = gcd(sample_rate, SAMPLE_RATE)
    return resample_poly(samples.mean(1), SAMPLE_RATE // divisor, sample_rate // divisor).astype(np.float16)
