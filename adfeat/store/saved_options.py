"""Reading an ads table with the options that it inherits from an earlier extraction or from a model."""

import os
from dataclasses import replace
from pathlib import Path

from adfeat.store.index import Index, TableRecord
from adfeat.store.table_identity import get_absolute_path, hash_table_file, relocate_path
from adfeat.table.ads import AdsTable, read_ads
from adfeat.table.options import UNCONFIRMED_DECIMAL, ReadOptions, TableSource


def read_known_ads(
    source: TableSource, options: ReadOptions | None, index: Index, model_options: ReadOptions | None = None
) -> AdsTable:
    """Read a table as `read_ads` does. Only the header mapping carries over from one table to another.

    A file that is identical to an extracted one inherits all its options. An edited one inherits the sheet and the
    encoding. An ambiguous number in it, or in any table for a model that needed --decimal, is an error.
    """
    model_options = model_options or ReadOptions()
    last_options = index.tables[0].read_options if index.tables else ReadOptions()
    columns = {**model_options.columns, **last_options.columns}
    if isinstance(source, str | os.PathLike) and (table := _find_earlier_version(Path(source), index)):
        saved_options = replace(table.read_options, columns={**columns, **table.read_options.columns})
        ads = read_ads(source, options, saved_options)
        if not table.ads.keys().isdisjoint(ads.ids):  # otherwise another table has taken its path
            return ads
    return read_ads(source, options, ReadOptions(columns=columns, decimal=_make_unconfirmed(model_options.decimal)))


def _find_earlier_version(table_path: Path, index: Index) -> TableRecord | None:
    """The record has the `read_options` that `table_path` inherits."""
    path = get_absolute_path(table_path)
    content_hash = hash_table_file(path)
    versions = [table for table in index.tables if path in (table.path, relocate_path(table.path, table, index))]
    for table in versions + index.tables:
        if content_hash and table.content_hash == content_hash:
            return table
    if not versions or versions[0].origin != "extraction":  # format 1 has no hash, so an edit cannot be detected
        return next(iter(versions), None)
    options = versions[0].read_options
    return replace(
        versions[0], read_options=replace(options, decimal=_make_unconfirmed(options.decimal), date_order=None)
    )


def _make_unconfirmed(decimal_separator: str | None) -> str | None:
    return UNCONFIRMED_DECIMAL if decimal_separator else None
