import shutil
from pathlib import Path

import pytest

FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "format_1"


@pytest.fixture
def format_1_copy(tmp_path):
    """Copy ads.csv, expected.csv, cache/ and model/ of format version 1 into the working directory."""
    shutil.copytree(FORMAT_1_DIRECTORY, tmp_path, dirs_exist_ok=True)
