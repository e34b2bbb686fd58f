"""The specification that an encoder's module declares. docs/architecture.md explains how to add one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from adfeat.encoders import model_files
from adfeat.media.clip import SAMPLE_RATE

if TYPE_CHECKING:
    import numpy as np

    from adfeat.encoders.device import Runtime

Encode = Callable[[Sequence[Any]], Sequence["np.ndarray"]]
"""Computes one array of features for each input of a batch. Several threads call it at the same time.

modality   input                                        output
frames     a clip's n distinct frames, (n, h, w, 3)     (n, width)
audio      a mono float32 waveform                      (channels, steps) or (width,)
text       a string                                     (width,)

Features are stored as float16. An ad whose features are all zero or not finite is reported as failed.
"""

Loader = Callable[[Path, "Runtime"], Encode]
ModelConfig = Mapping[str, Any]
Pooling = Literal["none", "mean", "mean_std"]

_VALID_RANKS = {"frames": (2,), "audio": (1, 2), "text": (1,)}


@dataclass(frozen=True, kw_only=True)
class EncoderSpec:
    """Everything that the rest of the project knows about an encoder.

    Attributes:
        name: A permanent identifier, which fingerprints store.
        modality: The input. A "text" encoder also encodes the narration.
        weights: Hub names of suitable weights, by the short name that the command line accepts.
        bundled_weights: A weights file in the package. The command line accepts `name` for it.
        is_single_file: Whether the weights are one safetensors file instead of a directory with a config.json.
            Such a file is copied into the cache and embedded in each model.
        weights_description: The accepted weights, for error messages.
        accepts: Whether the weights at a path, with this config.json (empty for a file), are for this encoder.
            None for a superseded encoder, which only stored fingerprints select.
        priority: Of several encoders that accept the same weights, the highest is used.
        preprocessing_version: Increment it whenever the same weights would give other features.
        output_shape: The shape of one ad's features, with None for a size that depends on the weights.
            For frames, the first size is the number of frames to sample.
        pooling: How the Gaussian process reduces the time axis of the features to one vector.
        sample_rate: The waveform's sample rate in Hz, for audio.
        load: Returns the `Encode` function. It imports torch itself, because every command imports the specification.
        load_int8: The same for `--precision int8`, if the encoder supports it.
        read_dataset_name: Returns the name of the data set that a single file was trained on, for reports.
        find_missing_files: Returns the files that `load` needs and a directory lacks. They are downloaded, or else
            reported. By default, a hub snapshot needs its weights, and a local directory is not checked.
        hash_directory: Returns the revision of a local directory. It covers everything that the features depend on.
        describe_assumption: Returns a note for the user if a model's files leave its features open to a guess.
    """

    name: str
    modality: Literal["frames", "audio", "text"]
    weights: Mapping[str, str] = field(default_factory=dict)
    bundled_weights: Path | None = None
    is_single_file: bool = False
    weights_description: str
    accepts: Callable[[Path, ModelConfig], bool] | None
    priority: int = 0
    preprocessing_version: int
    output_shape: tuple[int | None, ...]
    pooling: Pooling
    sample_rate: int = SAMPLE_RATE
    load: Loader
    load_int8: Loader | None = None
    read_dataset_name: Callable[[Path], str] | None = None
    find_missing_files: model_files.FindMissingFiles | None = None
    hash_directory: Callable[[Path, model_files.FileHasher], str] = model_files.hash_directory
    describe_assumption: Callable[[Path], str | None] = lambda _: None

    def __post_init__(self) -> None:
        rank = len(self.output_shape)
        if rank not in _VALID_RANKS[self.modality] or (self.modality == "frames" and not self.output_shape[0]):
            raise ValueError(f"{self.name}: output_shape={self.output_shape} is invalid for {self.modality}")
        if (self.pooling == "none") != (rank == 1):
            raise ValueError(f'{self.name}: pooling must be "none" if and only if output_shape has one dimension')

    @property
    def frame_count(self) -> int:
        """The number of frames to sample from a clip, for a frames encoder."""
        frame_count = self.output_shape[0]
        assert self.modality == "frames" and frame_count is not None
        return frame_count

    def matches_shape(self, shape: tuple[int, ...]) -> bool:
        if len(shape) != len(self.output_shape):
            return False
        return all(expected in (None, size) for expected, size in zip(self.output_shape, shape))
