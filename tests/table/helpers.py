from pathlib import Path

import pytest

from adfeat.errors import TableError
from adfeat.table.ads import read_ads
from adfeat.table.options import ReadOptions


def read_csv_text(text, encoding="utf-8", saved_options=None, **options):
    """Write `text` to ads.csv and read it with `ReadOptions(**options)`."""
    Path("ads.csv").write_bytes(text.encode(encoding))
    return read_ads("ads.csv", ReadOptions(**options), saved_options)


def get_error_message(sheet):
    with pytest.raises(TableError) as error_info:
        sheet.raise_if_invalid()
    return str(error_info.value)
