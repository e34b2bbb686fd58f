"""The `Encode` functions for text."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from adfeat.encoders.device import Runtime
from adfeat.encoders.model_files import read_json
from adfeat.encoders.text.config import EmbeddingConfig, read_embedding_config, reject_missing_pooling
from adfeat.encoders.text.pooling import load_projection, pool_tokens
from adfeat.encoders.text.tokenization import Window, WindowSplitter, load_tokenizer
from adfeat.encoders.text.transformer import TextTransformer

_DEFAULT_MAX_TOKENS = 512  # for a model that states no limit
_UNSET_MAX_TOKENS = 10**9  # transformers saves a larger number for a tokenizer without a limit
_VERSION_1_MAX_TOKENS = 512
_VERSION_1_MAX_CHARACTERS = 40 * _VERSION_1_MAX_TOKENS


class TextEncoder:
    """Computes the embedding that a model defines. A longer text than it accepts is the mean of its windows."""

    def __init__(self, directory: Path, runtime: Runtime) -> None:
        config = read_embedding_config(directory)
        tokenize = load_tokenizer(config.transformer_directory, is_lowercased=config.is_lowercased)
        cls_only = config.pooling_modes == ("cls",) and config.pools_prompt
        self._transformer = TextTransformer(config.transformer_directory, runtime, cls_only)
        max_token_count = _get_max_token_count(config, self._transformer.position_count)
        self._splitter = WindowSplitter(tokenize, config.prompt, max_token_count)
        has_cls_token = self._splitter.leading_special_count > 0 and not self._transformer.is_causal
        if not config.declares_pooling and not has_cls_token:
            reject_missing_pooling(directory, "a model whose first token does not summarize the text")
        skipped_count = 0 if config.pools_prompt else self._splitter.prompt_length
        self._pool_tokens = partial(pool_tokens, modes=config.pooling_modes, skipped_count=skipped_count)
        self._projections = [load_projection(projection, runtime) for projection in config.projections]
        self._output_width = config.output_width
        self._runtime = runtime

    def __call__(self, texts: Sequence[str]) -> list[np.ndarray]:
        windows_by_text = list(map(self._splitter.split_text, texts))
        sequences = [window.token_ids for windows in windows_by_text for window in windows]
        embeddings = self._transformer.encode_sequences(sequences, self._pool_tokens)
        if len(sequences) > len(texts):
            embeddings = self._average_windows(embeddings, windows_by_text)
        for project in self._projections:
            embeddings = project(embeddings)
        return list(self._runtime.download_features(embeddings[:, : self._output_width]))

    def _average_windows(self, vectors: Tensor, windows_by_text: list[list[Window]]) -> Tensor:
        weights = torch.tensor([window.weight for windows in windows_by_text for window in windows])
        weighted_vectors = vectors * self._runtime.upload_tensor(weights)[:, None]
        return torch.stack([group.sum(0) for group in weighted_vectors.split(list(map(len, windows_by_text)))])


def _get_max_token_count(config: EmbeddingConfig, position_count: int | None) -> int:
    tokenizer_config = read_json(config.transformer_directory / "tokenizer_config.json")
    stated_limit = config.max_token_count or tokenizer_config.get("model_max_length")
    limits = [int(limit) for limit in (stated_limit, position_count) if limit and limit < _UNSET_MAX_TOKENS]
    return min(limits, default=_DEFAULT_MAX_TOKENS)


class TruncatingTextEncoder:
    """Preprocessing version 1: pools the first 512 tokens, whatever the model's own configuration says."""

    def __init__(self, directory: Path, runtime: Runtime, pooling_mode: str) -> None:
        position_count = read_json(directory / "config.json").get("max_position_embeddings", _VERSION_1_MAX_TOKENS)
        self._tokenize = load_tokenizer(directory, min(_VERSION_1_MAX_TOKENS, position_count))
        self._transformer = TextTransformer(directory, runtime, cls_only=pooling_mode == "cls")
        self._pool_tokens = partial(pool_tokens, modes=[pooling_mode])
        self._runtime = runtime

    def __call__(self, texts: Sequence[str]) -> list[np.ndarray]:
        sequences = [self._tokenize(text[:_VERSION_1_MAX_CHARACTERS]) for text in texts]
        return list(self._runtime.download_features(self._transformer.encode_sequences(sequences, self._pool_tokens)))
