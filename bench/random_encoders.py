"""Encoders with random weights, for benchmarks and tests without a network. Each function returns its directory."""

import json
import string

import torch
import torchvision
import transformers
from safetensors.torch import save_file

TINY_CONFIG = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
_SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]


def save_resnet(directory):
    torch.manual_seed(0)
    model = torchvision.models.resnet50().eval()
    for name, layer in model.named_modules():
        if isinstance(layer, torch.nn.BatchNorm2d):  # non-trivial statistics, so that an error in fusing them shows
            layer.weight.data.uniform_(*((0.1, 0.3) if name.endswith("bn3") else (0.8, 1.2)))
            layer.bias.data.normal_(0, 0.02)
            layer.running_mean.normal_(0, 0.02)
            layer.running_var.uniform_(0.7, 1.3)
    directory.mkdir(parents=True)
    save_file(model.state_dict(), directory / "model.safetensors")
    (directory / "config.json").write_text(json.dumps({"architecture": "resnet50"}))
    return directory


def save_bert(directory, words=(), tokenizer_config=None, **config):
    torch.manual_seed(0)
    characters = string.ascii_letters + string.digits + string.punctuation
    vocabulary = [*_SPECIAL_TOKENS, *characters, *(f"##{character}" for character in characters), *words]
    transformers.BertModel(transformers.BertConfig(vocab_size=len(vocabulary), **config)).save_pretrained(directory)
    (directory / "vocab.txt").write_text("\n".join(vocabulary), encoding="utf-8")
    default_tokenizer_config = {"tokenizer_class": "BertTokenizer", "do_lower_case": False}
    (directory / "tokenizer_config.json").write_text(json.dumps(tokenizer_config or default_tokenizer_config))
    if tokenizer_config is None:  # adds tokenizer.json, which the default BERT has too
        transformers.AutoTokenizer.from_pretrained(directory).save_pretrained(directory)
    return directory


def save_siglip(directory, **vision_config):
    torch.manual_seed(0)
    text_config = TINY_CONFIG | {"vocab_size": 8, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    config = transformers.SiglipConfig(text_config=text_config, vision_config=vision_config)
    transformers.SiglipModel(config).save_pretrained(directory)
    return directory
