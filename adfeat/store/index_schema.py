"""The schema of index.json, and its migrations."""

from pathlib import PurePath

from adfeat.file_types import MEDIA_SUFFIXES, TABLE_SUFFIXES
from adfeat.schema import Document, FileFormat, Schema, define_list, define_mapping, define_optional, define_record
from adfeat.store.fingerprint import ENCODER_SET_SCHEMA
from adfeat.store.index import AdRecord, FileHash, Index, TableRecord
from adfeat.table.options import ReadOptions

READ_OPTIONS_SCHEMA = define_record(
    ReadOptions,
    {
        "sheet": "sheet",
        "encoding": "encoding",
        "columns": ("columns", Schema(dict, dict)),
        "decimal": "decimal",
        "date_order": "date_order",
    },
)
# Ads and file hashes are stored by position, because an index has up to a million of each.
_AD_SCHEMA = Schema(
    lambda ad: (ad.id, ad.video, ad.path, ad.clip_hash, ad.text_hash, ad.narration_hash, ad.span), AdRecord._make
)
_FILE_HASH_SCHEMA = Schema(lambda file: (file.stat_signature, file.content_hash), FileHash._make)


def dump_index(index: Index) -> Document:
    """Each distinct ad is stored once, under "ads". Tables refer to it by index, so versions of one cost little."""
    ad_indices: dict[AdRecord, int] = {}
    document = _define_index(ad_indices, []).dump(index)
    return document | {"ads": list(map(_AD_SCHEMA.dump, ad_indices))}


def load_index_document(document: Document) -> Index:
    document = CACHE_FORMAT.upgrade_document(document)
    return _define_index({}, list(map(_AD_SCHEMA.load, document["ads"]))).load(document)


def _define_index(ad_indices: dict[AdRecord, int], stored_ads: list[AdRecord]) -> Schema:
    """Dumping adds each new ad to `ad_indices`. Loading takes ads from `stored_ads`."""
    ad_list = define_list(Schema(lambda ad: ad_indices.setdefault(ad, len(ad_indices)), stored_ads.__getitem__))
    ads_by_id = Schema(
        lambda ads: ad_list.dump(ads.values()), lambda stored: {ad.id: ad for ad in ad_list.load(stored)}
    )
    table = define_record(
        TableRecord,
        {
            "origin": "origin",
            "path": "path",
            "base_directory": "base_directory",
            "cache_directory": "cache_directory",
            "content_hash": "content_hash",
            "options": ("read_options", READ_OPTIONS_SCHEMA),
            "ads": ("ads", ads_by_id),
            "failures": "failures",
            "superseded_ads": ("superseded_ads", Schema(ad_list.dump, lambda stored: tuple(ad_list.load(stored)))),
        },
    )
    return define_record(
        Index,
        {
            "encoders": ("encoder_sets", define_list(ENCODER_SET_SCHEMA)),
            "pending_encoders": ("pending_encoders", define_optional(ENCODER_SET_SCHEMA)),
            "chosen_sources": "chosen_sources",
            "tables": ("tables", define_list(table)),
            "files": ("file_hashes", define_mapping(_FILE_HASH_SCHEMA)),
        },
    )


def _migrate_format_1(document: Document) -> Document:
    """Format 1 had one record for each id, and knew only the last table. Each directory of ads becomes a table."""
    ads = [[ad_id, *fields, ""] for ad_id, fields in document["ads"].items()]
    last_directory = document["table"]
    if PurePath(last_directory).suffix.lower() in TABLE_SUFFIXES | MEDIA_SUFFIXES:
        last_directory = str(PurePath(last_directory).parent)
    indices_by_directory: dict[str, list[int]] = {last_directory: []}
    for ad_index, (_, video, path, *_) in enumerate(ads):
        directory = path.removesuffix(f"/{video}") if path.endswith(f"/{video}") else last_directory
        indices_by_directory.setdefault(directory, []).append(ad_index)
    tables = [
        {
            "origin": "format 1",
            "path": document["table"] if directory == last_directory else "",
            "base_directory": directory,
            "cache_directory": "",
            "content_hash": "",
            "options": document["options"],
            "ads": indices,
            "failures": {
                ads[index][0]: reason for index in indices if (reason := document["failures"].get(ads[index][0]))
            },
            "superseded_ads": [],
        }
        for directory, indices in indices_by_directory.items()
    ]
    if overwritten_ads := _list_overwritten_ads(document):
        indices = list(range(len(ads), len(ads) + len(overwritten_ads)))
        tables.append(
            tables[0] | {"path": "", "base_directory": "", "ads": [], "failures": {}, "superseded_ads": indices}
        )
    return {
        "encoders": document["encoders"],
        "pending_encoders": document["encoders"][0] if document["unfinished"] else None,
        "chosen_sources": {},
        "tables": tables,
        "files": document["files"],
        "ads": ads + overwritten_ads,
    }


def _list_overwritten_ads(document: Document) -> list[list[str]]:
    """A clip whose id another ad took in format 1 is still in "files". Its path now serves as its id."""
    recorded_hashes = {clip_hash for _, _, clip_hash, _, _ in document["ads"].values()}
    return [
        [path, path, path, clip_hash, "", "", ""]
        for path, (_, clip_hash) in document["files"].items()
        if clip_hash not in recorded_hashes and PurePath(path).suffix.lower() in MEDIA_SUFFIXES
    ]


CACHE_FORMAT = FileFormat(version=2, migrations={1: _migrate_format_1})
