"""How the output guard recognizes an earlier output of `pretrain`."""

from pathlib import Path

from adfeat.encoders.catalog import soundnet
from adfeat.store.index_file import INDEX_FILENAME


def is_pretrained_weights_file(path: Path) -> bool:
    """Return False for the bundled weights and for a cache's copy, on which stored features depend."""
    path = path.resolve()
    is_in_cache = path.parent.parent.name == "audio" and (path.parents[2] / INDEX_FILENAME).exists()
    return soundnet.is_soundnet_file(path) and path != soundnet.SPEC.bundled_weights and not is_in_cache
