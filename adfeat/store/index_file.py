"""Loading and saving the index. It is the only link from absent clips to their features, so it is stored twice."""

import json
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from adfeat.errors import CacheError
from adfeat.files import write_file
from adfeat.hashing import hash_bytes
from adfeat.schema import VERSION_KEY, NewerFormatError
from adfeat.store.index import Index
from adfeat.store.index_schema import CACHE_FORMAT, dump_index, load_index_document

INDEX_FILENAME = "index.json"
BACKUP_FILENAME = "index.backup.json"
VIEW_FILENAME = "features.h5"
_CHECKSUM_SEPARATOR = b', "checksum": '  # the last key; it covers the bytes before it
_FIRST_VERSION_WITH_CHECKSUM = 2


class DamagedIndexError(CacheError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is damaged or missing. Run: adfeat verify --cache {path.parent}")


def load_index(cache_directory: Path, must_exist: bool = False, filename: str = INDEX_FILENAME) -> Index:
    """Return a copy of the cache's index that the caller may modify, or an empty index if there is no cache."""
    path = cache_directory / filename
    if not path.exists():
        if any((cache_directory / name).exists() for name in (BACKUP_FILENAME, VIEW_FILENAME)):
            raise DamagedIndexError(path)
        if must_exist:
            remedy = f"Make one with: adfeat extract ADS --cache {cache_directory}"
            raise CacheError(f"there is no cache in {cache_directory}. {remedy}")
        return Index(cache_directory=cache_directory)
    try:
        index = _parse_index(path.read_bytes())
    except NewerFormatError as error:
        raise CacheError(f"{cache_directory} has {error}. Upgrade to open it.") from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise DamagedIndexError(path) from error
    file_hashes = dict(index.file_hashes)
    return replace(index, tables=list(index.tables), file_hashes=file_hashes, cache_directory=cache_directory)


def save_index(index: Index, cache_directory: Path) -> None:
    """Write the index and then its backup, each unless the file already has this content."""
    body = json.dumps({VERSION_KEY: CACHE_FORMAT.version} | dump_index(index)).encode().removesuffix(b"}")
    content = body + _CHECKSUM_SEPARATOR + f'"{hash_bytes(body)}"}}'.encode()
    for filename in (INDEX_FILENAME, BACKUP_FILENAME):
        path = cache_directory / filename
        if not path.exists() or path.read_bytes() != content:
            write_file(path, content)


@lru_cache(1)  # a command loads the same index several times
def _parse_index(content: bytes) -> Index:
    document = json.loads(content)
    has_checksum = "checksum" in document
    if has_checksum and document["checksum"] != hash_bytes(content.rpartition(_CHECKSUM_SEPARATOR)[0]):
        raise ValueError("the checksum does not match")
    CACHE_FORMAT.check_version(document)
    if not has_checksum and document[VERSION_KEY] >= _FIRST_VERSION_WITH_CHECKSUM:
        raise ValueError("the checksum is missing")
    return load_index_document(document)
