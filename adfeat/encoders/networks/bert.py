"""BERT for inference, without importing transformers. Other text models use AutoModel.

On two cores, this makes a whole `adfeat extract` of 56 ads' texts 36% faster than AutoModel does (7.1 s against 9.6 s).
"""

import json
from collections.abc import Mapping
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from adfeat.encoders.backends.onednn import PackedLinear
from adfeat.encoders.device import Runtime
from adfeat.errors import EncoderError

_STANDARD_CONFIG = {"hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": False}
_DEFAULT_LAYER_NORM_EPSILON = 1e-12


def is_standard_bert(directory: Path) -> bool:
    config = json.loads((directory / "config.json").read_bytes())
    return (
        config.get("model_type") == "bert"
        and all(config.get(name, value) == value for name, value in _STANDARD_CONFIG.items())
        and (directory / "model.safetensors").exists()
    )


class _LayerNorm:
    def __init__(self, state: Mapping[str, Tensor], prefix: str, runtime: Runtime, epsilon: float) -> None:
        self._weight = state[f"{prefix}.LayerNorm.weight"].to(runtime.device, runtime.dtype)
        self._bias = state[f"{prefix}.LayerNorm.bias"].to(runtime.device, runtime.dtype)
        self._epsilon = epsilon

    def __call__(self, inputs: Tensor) -> Tensor:
        return F.layer_norm(inputs, inputs.shape[-1:], self._weight, self._bias, self._epsilon)


class _TransformerLayer:
    def __init__(
        self, state: Mapping[str, Tensor], prefix: str, runtime: Runtime, head_count: int, epsilon: float
    ) -> None:
        def load_linear(*names: str, gelu_approximation: str | None = None) -> PackedLinear:
            weight = torch.cat([state[f"{prefix}.{name}.weight"] for name in names])
            bias = torch.cat([state[f"{prefix}.{name}.bias"] for name in names])
            return PackedLinear(weight, bias, runtime, gelu_approximation)

        self._head_count = head_count
        self._qkv_projection = load_linear("attention.self.query", "attention.self.key", "attention.self.value")
        self._output_projection = load_linear("attention.output.dense")
        self._attention_norm = _LayerNorm(state, f"{prefix}.attention.output", runtime, epsilon)
        self._intermediate_dense = load_linear("intermediate.dense", gelu_approximation="none")
        self._output_dense = load_linear("output.dense")
        self._output_norm = _LayerNorm(state, f"{prefix}.output", runtime, epsilon)

    def __call__(self, hidden_states: Tensor, attention_mask: Tensor, output_tokens: slice) -> Tensor:
        projections = self._qkv_projection(hidden_states).unflatten(2, (3, self._head_count, -1))
        query, key, value = projections.permute(2, 0, 3, 1, 4)
        context = F.scaled_dot_product_attention(query[:, :, output_tokens], key, value, attention_mask[:, None, None])
        attention_output = self._output_projection(context.transpose(1, 2).flatten(2))
        hidden_states = self._attention_norm(attention_output.add_(hidden_states[:, output_tokens]))
        return self._output_norm(self._output_dense(self._intermediate_dense(hidden_states)).add_(hidden_states))


class Bert:
    def __init__(self, directory: Path, runtime: Runtime, cls_only: bool) -> None:
        """With `cls_only`, the last layer computes only the first token."""
        self._runtime = runtime
        self._cls_only = cls_only
        config = json.loads((directory / "config.json").read_bytes())
        epsilon = config.get("layer_norm_eps", _DEFAULT_LAYER_NORM_EPSILON)
        try:
            state = _load_state(directory)
            self._token_embeddings = state["embeddings.word_embeddings.weight"]  # memory-mapped: few rows are read
            first_segment = state["embeddings.token_type_embeddings.weight"][0]
            position_embeddings = state["embeddings.position_embeddings.weight"] + first_segment
            self._position_embeddings = position_embeddings.to(runtime.device)
            self._embedding_norm = _LayerNorm(state, "embeddings", runtime, epsilon)
            self._layers = [
                _TransformerLayer(state, f"encoder.layer.{index}", runtime, config["num_attention_heads"], epsilon)
                for index in range(config["num_hidden_layers"])
            ]
        except (SafetensorError, KeyError) as error:
            raise EncoderError(f"the model in {directory} cannot be loaded ({error!r}).") from error

    @property
    def position_count(self) -> int:
        return len(self._position_embeddings)

    def __call__(self, token_ids: Tensor, attention_mask: Tensor) -> Tensor:
        """Map (batch, tokens) ids on the CPU and a mask on the device to the last layer's (batch, tokens, width)."""
        distinct_ids, row_indices = token_ids.unique(return_inverse=True)  # far fewer rows to copy than tokens
        token_embeddings = self._runtime.upload_tensor(self._token_embeddings[distinct_ids])
        embeddings = F.embedding(self._runtime.upload_tensor(row_indices), token_embeddings)
        embeddings.add_(self._position_embeddings[: token_ids.shape[1]])
        hidden_states = self._embedding_norm(embeddings.to(self._runtime.dtype))
        for layer in self._layers:
            output_tokens = slice(1) if self._cls_only and layer is self._layers[-1] else slice(None)
            hidden_states = layer(hidden_states, attention_mask, output_tokens)
        return hidden_states


def _load_state(directory: Path) -> dict[str, Tensor]:
    """The earliest BERT checkpoints name a layer norm's weight "gamma" and its bias "beta"."""
    return {
        name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias"): tensor
        for name, tensor in load_file(directory / "model.safetensors").items()
    }
