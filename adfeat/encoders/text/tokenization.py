"""Loading a tokenizer, and splitting a long text's tokens into windows that the model accepts."""

import threading
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from tokenizers import Tokenizer

from adfeat.encoders.model_files import read_json
from adfeat.encoders.networks.bert import is_standard_bert
from adfeat.errors import EncoderError, require_extra

Tokenize = Callable[[str], list[int]]  # adds the special tokens; safe to call from several threads

_MAX_CAUSE_LENGTH = 300


class Window(NamedTuple):
    token_ids: list[int]
    weight: float  # its share of the text's tokens


class WindowSplitter:
    """Splits a text into consecutive windows, each with the prompt and the special tokens.

    Attributes:
        leading_special_count: The number of special tokens before a text, such as 1 for [CLS].
        prompt_length: The number of tokens up to the end of the prompt, or 0 without a prompt.
    """

    def __init__(self, tokenize: Tokenize, prompt: str, max_token_count: int) -> None:
        self._tokenize = tokenize
        self._prompt = prompt
        self._max_token_count = max_token_count
        special_ids = tokenize("")
        self.leading_special_count = _count_common_prefix(special_ids, tokenize("a"))
        self._suffix_ids = special_ids[self.leading_special_count :]
        prompt_ids = tokenize(prompt)
        self._prefix_ids = prompt_ids[: len(prompt_ids) - len(self._suffix_ids)]
        self.prompt_length = len(self._prefix_ids) if prompt else 0
        if len(prompt_ids) >= max_token_count:
            raise EncoderError(f"--text: the model's limit of {max_token_count} tokens leaves none for the text.")

    def split_text(self, text: str) -> list[Window]:
        """All windows but the last are full, so the embedding changes little as a text grows past the limit."""
        token_ids = self._tokenize(self._prompt + text)
        if len(token_ids) <= self._max_token_count:
            return [Window(token_ids, 1.0)]
        prefix_length = _count_common_prefix(self._prefix_ids, token_ids)  # a final space can join the first word
        prefix_ids = token_ids[:prefix_length]
        text_ids = token_ids[prefix_length : len(token_ids) - len(self._suffix_ids)]
        capacity = self._max_token_count - prefix_length - len(self._suffix_ids)
        chunks = [text_ids[start : start + capacity] for start in range(0, len(text_ids), capacity)]
        return [Window(prefix_ids + chunk + self._suffix_ids, len(chunk) / len(text_ids)) for chunk in chunks]


def _count_common_prefix(first_ids: list[int], second_ids: list[int]) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(first_ids, second_ids))))


def load_tokenizer(directory: Path, truncation_length: int | None = None, is_lowercased: bool = False) -> Tokenize:
    if is_standard_bert(directory) and (directory / "tokenizer.json").exists():
        tokenize = _load_tokenizer_file(directory / "tokenizer.json", truncation_length)
    else:
        tokenize = _load_auto_tokenizer(directory, truncation_length)
    lock = threading.Lock()  # MeCab is not thread-safe

    def tokenize_text(text: str) -> list[int]:
        if is_lowercased:
            text = "".join(map(str.lower, text))  # as tokenizers does; str.lower treats a final sigma differently
        with lock:
            return tokenize(text)

    return tokenize_text


def _load_tokenizer_file(path: Path, truncation_length: int | None) -> Tokenize:
    """Like Bert, this avoids importing transformers."""
    try:
        tokenizer = Tokenizer.from_file(str(path))
    except Exception as error:  # tokenizers raises Exception itself
        raise EncoderError(f"the tokenizer in {path.parent} cannot be loaded ({error}).") from error
    tokenizer.no_padding()
    tokenizer.no_truncation()
    if truncation_length:
        tokenizer.enable_truncation(truncation_length)
    return lambda text: tokenizer.encode(text).ids


def _load_auto_tokenizer(directory: Path, truncation_length: int | None) -> Tokenize:
    from transformers import AutoTokenizer

    config = read_json(directory / "tokenizer_config.json")
    options = {}
    if config.get("word_tokenizer_type") == "mecab" and not config.get("mecab_kwargs"):
        require_extra("japanese", "fugashi", "ipadic")
        options["mecab_kwargs"] = {"mecab_dic": "ipadic"}  # the dictionary that the paper's BERT was trained with
    try:
        tokenizer = AutoTokenizer.from_pretrained(directory, trust_remote_code=False, **options)
    except (ImportError, OSError, ValueError, TypeError) as error:
        cause = str(error).strip()[:_MAX_CAUSE_LENGTH]
        raise EncoderError(f"the tokenizer in {directory} cannot be loaded ({cause}).") from error
    if len(tokenizer) <= len(tokenizer.all_special_ids):  # without its files, transformers creates an empty tokenizer
        raise EncoderError(f"{directory} has no vocabulary. Copy its tokenizer's files there too.")
    is_truncated = truncation_length is not None
    return lambda text: tokenizer(text, truncation=is_truncated, max_length=truncation_length, verbose=False).input_ids
