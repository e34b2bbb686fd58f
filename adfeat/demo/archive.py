"""Writes the demo's directory: its clips and tables."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd

from adfeat.demo.ads import CLIPS_DIRECTORY_NAME, SyntheticAd
from adfeat.demo.rendering import render_clip
from adfeat.errors import OutputError
from adfeat.outputs import check_output_file
from adfeat.progress import Progress
from adfeat.system import get_cpu_count
from adfeat.table.write import write_table

_MARKER_FILENAME = ".adfeat-demo"
_ADS_FILENAME = "ads.csv"
_CUTS_FILENAME = "cuts.csv"


def prepare_directory(directory: Path) -> None:
    """Create `directory` and mark it as a demo. Raise OutputError if it contains an archive without the marker."""
    marker_path = directory / _MARKER_FILENAME
    for filename in (_ADS_FILENAME, _CUTS_FILENAME):
        check_output_file(directory / filename, [], lambda _: marker_path.exists(), option="DIRECTORY")
    if (directory / CLIPS_DIRECTORY_NAME).exists() and not marker_path.exists():
        raise OutputError(f"{directory} already contains clips, which the demo would adopt. Give a new directory.")
    (directory / CLIPS_DIRECTORY_NAME).mkdir(parents=True, exist_ok=True)
    marker_path.touch()


def write_clips(ads: Sequence[SyntheticAd], directory: Path, progress: Progress) -> None:
    """Render each ad's clip, unless the file exists."""

    def write_clip_if_missing(ad: SyntheticAd) -> None:
        clip_path = directory / ad.relative_clip_path
        if not clip_path.exists():
            render_clip(ad.clip, clip_path)

    progress.start("clips", len(ads))
    with ThreadPoolExecutor(get_cpu_count()) as executor:
        for _ in executor.map(write_clip_if_missing, ads):
            progress.advance()


def write_tables(training_ads: Sequence[SyntheticAd], comparison_cuts: Sequence[SyntheticAd], directory: Path) -> Path:
    """Write cuts.csv and ads.csv, and return the path of ads.csv."""
    write_table(pd.DataFrame([cut.to_row() for cut in comparison_cuts]), directory / _CUTS_FILENAME)
    ads_path = directory / _ADS_FILENAME
    write_table(pd.DataFrame([ad.to_row() for ad in training_ads]), ads_path)
    return ads_path
