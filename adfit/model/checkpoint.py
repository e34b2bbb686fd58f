"""A model's two files. In model.json, {"$tensor": name} and {"$array": name} refer to model.safetensors."""

import json
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from adfeat.errors import ModelError
from adfeat.hashing import hash_bytes
from adfeat.schema import VERSION_KEY, Document, NewerFormatError
from adfit.model.model import Model
from adfit.model.schema import MODEL_FORMAT, MODEL_SCHEMA

CONFIG_FILENAME = "model.json"
WEIGHTS_FILENAME = "model.safetensors"
MODEL_FILENAMES = (CONFIG_FILENAME, WEIGHTS_FILENAME)
MODEL_SIGNATURES = {CONFIG_FILENAME: rb'"format_version"', WEIGHTS_FILENAME: rb'"(predictor|errors|norms|origin)\.'}
_WEIGHTS_HASH_KEY = "weights"
_TENSOR_KEY = "$tensor"
_ARRAY_KEY = "$array"


def serialize_model(model: Model) -> dict[str, bytes]:
    """Return the content of both files, by file name."""
    tensors: dict[str, Tensor] = {}
    document = _extract_tensors(MODEL_SCHEMA.dump(model), (), tensors)
    weights = safetensors.torch.save(tensors)
    header = {VERSION_KEY: MODEL_FORMAT.version, _WEIGHTS_HASH_KEY: hash_bytes(weights)}
    config = json.dumps(header | document, indent=1, ensure_ascii=False).encode()
    return {WEIGHTS_FILENAME: weights, CONFIG_FILENAME: config}


def load_model(path: str | Path) -> Model:
    """`path` is a run directory, or either of its two model files."""
    directory = Path(path).parent if Path(path).name in MODEL_FILENAMES else Path(path)
    if missing_names := [name for name in MODEL_FILENAMES if not (directory / name).is_file()]:
        raise ModelError(
            f"{directory} is not a model: it has no {' or '.join(missing_names)}. Make one with: adfit train"
        )
    try:
        return MODEL_SCHEMA.load(MODEL_FORMAT.upgrade_document(_read_document(directory)))
    except NewerFormatError as error:
        raise ModelError(f"{directory} has {error}. Upgrade.") from error
    except (ValueError, KeyError, TypeError, AttributeError, RuntimeError) as error:
        remedy = "Copy it again, or train again."
        raise ModelError(f"{directory / CONFIG_FILENAME} is damaged ({error!r}). {remedy}") from error


def _read_document(directory: Path) -> Document:
    """Return model.json with its tensors in place, so that a migration can convert them too."""
    config = (directory / CONFIG_FILENAME).read_bytes()
    weights = (directory / WEIGHTS_FILENAME).read_bytes()
    header = json.loads(config)
    MODEL_FORMAT.check_version(header)
    if header[_WEIGHTS_HASH_KEY] != hash_bytes(weights):
        cause = f"is damaged, or from another run than {CONFIG_FILENAME}"
        raise ModelError(f"{directory / WEIGHTS_FILENAME} {cause}. Copy both again.")
    return json.loads(config, object_hook=partial(_resolve_reference, safetensors.torch.load(weights)))


def _extract_tensors(value: Any, path: tuple[str, ...], tensors: dict[str, Tensor]) -> Any:
    """Return `value` with references in place of its tensors and arrays, which are added to `tensors`."""
    if isinstance(value, Tensor | np.ndarray):
        name = ".".join(path)
        tensors[name] = torch.as_tensor(value).detach().cpu().clone(memory_format=torch.contiguous_format)
        return {_TENSOR_KEY if isinstance(value, Tensor) else _ARRAY_KEY: name}
    if isinstance(value, dict):
        return {key: _extract_tensors(item, (*path, key), tensors) for key, item in value.items()}
    if isinstance(value, list):
        return [_extract_tensors(item, (*path, str(index)), tensors) for index, item in enumerate(value)]
    return value


def _resolve_reference(tensors: Mapping[str, Tensor], value: Document) -> Any:
    if value.keys() == {_ARRAY_KEY}:
        return tensors[value[_ARRAY_KEY]].numpy()
    return tensors[value[_TENSOR_KEY]] if value.keys() == {_TENSOR_KEY} else value
