"""Loading a transformers model for inference: without logging, with all its weights, and without remote code."""

from pathlib import Path
from typing import Any

from torch import nn

from adfeat.encoders.backends.onednn import PackedLinear, is_eager_attention_faster
from adfeat.encoders.device import Runtime
from adfeat.errors import EncoderError


def load_model(class_name: str, directory: Path, runtime: Runtime, optional_prefixes: tuple[str, ...] = ()) -> Any:
    """Return the model in evaluation mode. Missing weights would stay random, so only `optional_prefixes` may be."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        model, loading_info = getattr(transformers, class_name).from_pretrained(
            directory,
            dtype=runtime.dtype,
            attn_implementation="eager" if is_eager_attention_faster(runtime) else None,
            output_loading_info=True,
            trust_remote_code=False,
        )
    except Exception as error:  # transformers, safetensors and torch each raise their own classes
        raise EncoderError(f"the model in {directory} cannot be loaded ({str(error).splitlines()[0]}).") from error
    missing_names = [name for name in loading_info["missing_keys"] if not name.startswith(optional_prefixes)]
    if missing_names:
        other_count = len(missing_names) - 1
        raise EncoderError(f"the model in {directory} lacks the weights {missing_names[0]} and {other_count} others.")
    return model.to(runtime.device).eval()


def pack_linear_layers(model: nn.Module, runtime: Runtime, gelu_approximation: str | None) -> None:
    """Replace each nn.Linear with a PackedLinear. With `gelu_approximation`, fuse each MLP's GELU into its fc1."""
    for parent in list(model.modules()):
        for name, layer in list(parent.named_children()):
            if type(layer) is not nn.Linear:
                continue
            fused_gelu = gelu_approximation if name == "fc1" and hasattr(parent, "activation_fn") else None
            setattr(parent, name, PackedLinear(layer.weight, layer.bias, runtime, fused_gelu))
            if fused_gelu:
                parent.activation_fn = nn.Identity()
