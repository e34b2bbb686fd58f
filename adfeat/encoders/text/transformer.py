"""Running a transformer over token sequences of different lengths, in batches."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from adfeat.encoders.batching import AdaptiveBatcher
from adfeat.encoders.device import Runtime
from adfeat.encoders.model_files import read_json
from adfeat.encoders.networks.bert import Bert, is_standard_bert
from adfeat.encoders.pretrained import load_model
from adfeat.encoders.text.config import T5_MODEL_TYPES

PoolTokens = Callable[[Tensor, Tensor], Tensor]  # hidden states and their attention mask to (batch, width)

_CPU_BATCH_TOKENS = 256
_GPU_BATCH_TOKENS = 32_768


class TextTransformer:
    """The network in a model directory.

    Attributes:
        position_count: The most tokens that it accepts, or None if its positions are unlimited.
        is_causal: Whether a token attends only to those before it.
    """

    def __init__(self, directory: Path, runtime: Runtime, cls_only: bool) -> None:
        """With `cls_only`, only the first token's hidden state is needed."""
        config = read_json(directory / "config.json")
        self._runtime = runtime
        self._pad_token_id = config.get("pad_token_id") or 0
        self._batcher = AdaptiveBatcher(_GPU_BATCH_TOKENS if runtime.on_gpu else _CPU_BATCH_TOKENS)
        self._network: Callable[[Tensor, Tensor], Tensor]
        if is_standard_bert(directory):
            self._network = Bert(directory, runtime, cls_only)
            self.position_count: int | None = self._network.position_count
            self.is_causal = False
            return
        class_name = "AutoModelForTextEncoding" if config.get("model_type") in T5_MODEL_TYPES else "AutoModel"
        self._model = load_model(class_name, directory, runtime, optional_prefixes=("pooler.",))
        self._network = self._run_model
        self.position_count = _count_positions(self._model)
        self.is_causal = any(getattr(module, "is_causal", False) for module in self._model.modules())

    def encode_sequences(self, sequences: list[list[int]], pool_tokens: PoolTokens) -> Tensor:
        """Return the pooled vector of each sequence of token ids, on the device."""
        order = sorted(range(len(sequences)), key=lambda index: -len(sequences[index]))  # minimizes padding
        sorted_sequences = [sequences[index] for index in order]
        vectors = self._batcher.run_batches(
            lambda batch: self._encode_batch(sorted_sequences[batch], pool_tokens),
            len(sorted_sequences),
            lambda start: len(sorted_sequences[start]),
        )
        return vectors[self._runtime.upload_tensor(torch.from_numpy(np.argsort(order)))]

    def _encode_batch(self, sequences: list[list[int]], pool_tokens: PoolTokens) -> Tensor:
        token_ids = pad_sequence(list(map(torch.tensor, sequences)), batch_first=True, padding_value=self._pad_token_id)
        lengths = torch.tensor(list(map(len, sequences)))
        attention_mask = self._runtime.upload_tensor(torch.arange(token_ids.shape[1]) < lengths[:, None])
        return pool_tokens(self._network(token_ids, attention_mask), attention_mask)

    def _run_model(self, token_ids: Tensor, attention_mask: Tensor) -> Tensor:
        input_ids = self._runtime.upload_tensor(token_ids)
        return self._model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


def _count_positions(model: Any) -> int | None:
    """RoBERTa and its relatives number their positions from after the padding index."""
    embedding_count = getattr(model.config, "max_position_embeddings", None) or -1
    if embedding_count < 0:
        return None
    position_embeddings = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    padding_index = getattr(position_embeddings, "padding_idx", None)
    return embedding_count if padding_index is None else embedding_count - padding_index - 1
