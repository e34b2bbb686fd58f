"""What the readers of xlsx and ods archives share."""

from collections.abc import Iterator
from typing import TypeAlias
from zipfile import ZipFile

CellIndex: TypeAlias = tuple[int, int]  # 0-based row and column
CellRange: TypeAlias = tuple[CellIndex, CellIndex]  # the first and the last cell

_CHUNK_BYTES = 1 << 22


def read_row_chunks(archive: ZipFile, member_name: str) -> Iterator[bytes]:
    """Yield the XML of an archive member in chunks that end with a complete row."""
    remainder = b""
    with archive.open(member_name) as file:
        while content := file.read(_CHUNK_BYTES):
            rows, row_end, remainder = (remainder + content).rpartition(b"row>")
            yield rows + row_end
