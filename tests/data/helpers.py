from pathlib import Path

import numpy as np
import pandas as pd

from adfeat.progress import SILENT
from adfeat.table.ads import read_ads
from adfit.data.copies import AdContents
from adfit.data.grouping import build_splitter
from adfit.data.split_columns import parse_split_columns


def write_ads(columns):
    """Write ads.csv in the working directory, with the row indices as ids, and return its path."""
    pd.DataFrame(columns).rename_axis("id").to_csv("ads.csv")
    return Path("ads.csv")


def build_table(**columns):
    return read_ads(write_ads(columns))


def create_splitter(table, clip_hashes=None, split_by=None, streams=None, progress=SILENT):
    columns = parse_split_columns(table, split_by, use_split_column=True)
    table.raise_if_invalid()
    contents = AdContents.from_table(table, clip_hashes or [""] * len(table), streams or {})
    return build_splitter(table, columns, contents, progress)


def count_labels_by_group(labels, group_ids):
    return pd.Series(labels).groupby(np.array(group_ids)).nunique()
