import json
import shutil
import string
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers
from safetensors.torch import save_file
from tokenizers.pre_tokenizers import ByteLevel

from adfeat import Choice
from adfeat.encoders.registry import get_spec
from adfeat.encoders.resolve import get_weights_path, resolve_fingerprints
from adfeat.errors import EncoderError
from adfeat.hashing import hash_bytes, hash_file
from adfeat.store.fingerprint import Fingerprint
from adfeat.store.shards import open_stores
from bench.random_encoders import TINY_CONFIG, save_bert
from tests.encoders.helpers import assert_features_close, load_encoder
from tests.simulated_gpu import CPU_FP32

MAX_TOKENS = 512
WIDTH = TINY_CONFIG["hidden_size"]
WEIGHT_STD = 0.3  # with the default of 0.02, the first token's hidden state barely depends on the text
TEXTS = ["Buy", "A much longer line of words", "Two words"]  # they share a batch, so two of them are padded
LONG_TEXT = "word " * 900
MEAN_POOLING = {"pooling_mode": "mean"}
PROMPT_CONFIG = {"prompts": {"query": "Q: ", "ad": "Ad: "}, "default_prompt_name": "ad"}


def save_tiny_bert(directory):
    save_bert(directory, initializer_range=WEIGHT_STD, **TINY_CONFIG)


def save_tiny_roberta(directory):
    """RoBERTa's padding token has the id 1, and its position indices start after that id."""
    vocabulary = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *sorted(ByteLevel.alphabet())]
    config = transformers.RobertaConfig(
        vocab_size=len(vocabulary), max_position_embeddings=MAX_TOKENS + 2, initializer_range=WEIGHT_STD, **TINY_CONFIG
    )
    torch.manual_seed(0)
    transformers.RobertaForMaskedLM(config).save_pretrained(directory)  # without a pooler, like the published models
    save_byte_vocabulary(directory, vocabulary)


def save_byte_vocabulary(directory, vocabulary):
    write_json(directory / "vocab.json", {token: index for index, token in enumerate(vocabulary)})
    (directory / "merges.txt").write_text("#version: 0.2\n")


def save_tiny_gpt2(directory, model_class="GPT2Model"):
    vocabulary = ["<|endoftext|>", *sorted(ByteLevel.alphabet())]
    config = transformers.GPT2Config(vocab_size=len(vocabulary), n_embd=WIDTH, n_layer=1, n_head=2)
    torch.manual_seed(0)
    getattr(transformers, model_class)(config).save_pretrained(directory)
    save_byte_vocabulary(directory, vocabulary)


def save_tiny_distilbert(directory):
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.ascii_lowercase]
    vocabulary += [f"##{letter}" for letter in string.ascii_lowercase]
    config = transformers.DistilBertConfig(
        vocab_size=len(vocabulary), dim=32, hidden_dim=64, n_layers=1, n_heads=2, initializer_range=WEIGHT_STD
    )
    torch.manual_seed(0)
    transformers.DistilBertModel(config).save_pretrained(directory)
    (directory / "vocab.txt").write_text("\n".join(vocabulary))


@pytest.fixture
def bert(tiny_encoders):
    """A copy of the tiny BERT, whose tokens are single characters."""
    return shutil.copytree(tiny_encoders.text, Path("model"))


def write_json(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content))


def write_modules(directory, pooling_config, *other_classes, pooling_path="1_Pooling"):
    """Write the files with which sentence-transformers declares a model's modules."""
    paths_by_class = {"Transformer": "", "Pooling": pooling_path}
    paths_by_class |= {name: f"{index}_{name}" for index, name in enumerate(other_classes, 2)}
    modules = [{"type": f"sentence_transformers.models.{name}", "path": path} for name, path in paths_by_class.items()]
    write_json(directory / "modules.json", modules)
    write_json(directory / pooling_path / "config.json", pooling_config)


def write_dense_module(directory, seed=0):
    """Return the weight and the bias."""
    generator = torch.Generator().manual_seed(seed)
    weight = torch.randn(8, WIDTH, generator=generator) / 10
    bias = torch.randn(8, generator=generator) / 10
    write_json(directory / "2_Dense/config.json", {"activation_function": "torch.nn.modules.activation.Tanh"})
    save_file({"linear.weight": weight, "linear.bias": bias}, directory / "2_Dense/model.safetensors")
    return weight, bias


@torch.no_grad()
def compute_hidden_states(directory, texts):
    """Return transformers' (tokens, width) output for each text, computed without padding."""
    model = transformers.AutoModel.from_pretrained(directory)
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    inputs = [tokenizer(text, truncation=True, max_length=MAX_TOKENS, return_tensors="pt") for text in texts]
    return [model(**tokens).last_hidden_state[0] for tokens in inputs]


def assert_embeddings(directory, pool_states, reference_texts=TEXTS):
    """Compare the features of TEXTS with `pool_states` of the hidden states of `reference_texts`."""
    expected = torch.stack([pool_states(states) for states in compute_hidden_states(directory, reference_texts)])
    assert_features_close(np.array(load_encoder("text", directory)(TEXTS)), expected)


def compute_mean(states):
    return states.mean(0)


def compute_weighted_mean(states):
    return torch.tensor(np.average(states.numpy(), axis=0, weights=range(1, len(states) + 1)))


@pytest.mark.parametrize("save_model", [save_tiny_bert, save_tiny_roberta, save_tiny_distilbert])
def test_plain_encoder_gives_its_cls_token(save_model):
    directory = Path("model")
    save_model(directory)
    assert_embeddings(directory, lambda states: states[0])


@pytest.mark.parametrize(
    ("pooling_config", "pool_states"),
    [
        ({"pooling_mode": "mean"}, compute_mean),
        ({"pooling_mode": "weightedmean"}, compute_weighted_mean),
        ({"pooling_mode": "mean_sqrt_len_tokens"}, lambda states: states.sum(0) / len(states) ** 0.5),
        ({"pooling_mode": ["max", "cls"]}, lambda states: torch.cat([states.amax(0), states[0]])),
        ({"pooling_mode_lasttoken": True, "pooling_mode_mean_tokens": False}, lambda states: states[-1]),
        (
            {"pooling_mode_mean_tokens": True, "pooling_mode_max_tokens": True},
            lambda states: torch.cat([states.amax(0), states.mean(0)]),
        ),
    ],
)
def test_pooling_follows_old_and_new_configurations(bert, pooling_config, pool_states):
    write_modules(bert, pooling_config, pooling_path="pooler")
    assert_embeddings(bert, pool_states)


def test_pooling_directory_is_used_without_a_module_list(bert):
    write_json(bert / "1_Pooling/config.json", MEAN_POOLING)
    assert_embeddings(bert, compute_mean)


def test_decoder_gives_its_last_token():
    directory = Path("model")
    save_tiny_gpt2(directory)
    write_modules(directory, {"pooling_mode": "lasttoken"})
    assert_embeddings(directory, lambda states: states[-1])


def test_dense_and_normalize_modules_follow_pooling(bert):
    write_modules(bert, MEAN_POOLING, "Dense", "Normalize")
    weight, bias = write_dense_module(bert)
    assert_embeddings(bert, lambda states: F.normalize(torch.tanh(weight @ states.mean(0) + bias), dim=0))


@pytest.mark.parametrize(("include_prompt", "skipped_count"), [(True, 0), (False, len(["[CLS]", "a", "d", ":"]))])
def test_default_prompt_and_lowercasing_are_applied(bert, include_prompt, skipped_count):
    write_modules(bert, MEAN_POOLING | {"include_prompt": include_prompt})
    write_json(bert / "config_sentence_transformers.json", PROMPT_CONFIG)
    write_json(bert / "sentence_bert_config.json", {"do_lower_case": True})
    assert_embeddings(bert, lambda states: states[skipped_count:].mean(0), [f"ad: {text.lower()}" for text in TEXTS])


@pytest.mark.parametrize(
    ("path", "model_card", "prefix"),
    [
        ("multilingual-e5-base", "", "query: "),
        ("models--intfloat--e5-small-v2/snapshots/0123", "", "query: "),
        ("renamed", '# Each input text should start with "query: " or "passage: ".', "query: "),
        ("multilingual-e5-large-instruct", "", ""),
    ],
)
def test_e5_prefix_is_recognized_by_name_or_model_card(bert, path, model_card, prefix):
    write_modules(bert, MEAN_POOLING)
    (bert / "README.md").write_text(model_card)
    assert_embeddings(shutil.copytree(bert, Path(path)), compute_mean, [prefix + text for text in TEXTS])


@pytest.mark.parametrize(
    ("filename", "key"),
    [("sentence_bert_config.json", "max_seq_length"), ("tokenizer_config.json", "model_max_length")],
)
def test_text_past_the_limit_is_the_weighted_mean_of_its_windows(bert, filename, key):
    write_modules(bert, MEAN_POOLING, "Normalize")
    write_json(bert / "config_sentence_transformers.json", PROMPT_CONFIG)
    first, second, third = map(compute_mean, compute_hidden_states(bert, ["Ad: ab cde", "Ad: fghij", "Ad: kl"]))
    write_json(bert / filename, {key: len(["[CLS]", *"Ad:", *"abcde", "[SEP]"])})

    at_limit, past_limit = load_encoder("text", bert)(["ab cde", "ab cde fghij kl"])

    assert_features_close(at_limit, F.normalize(first, dim=0))
    assert_features_close(past_limit, F.normalize(5 * first + 5 * second + 2 * third, dim=0))


def test_roberta_window_excludes_its_two_reserved_positions():
    directory = Path("model")
    save_tiny_roberta(directory)
    full_window = "a" * (MAX_TOKENS - 2)  # with <s> and </s>
    first_states, second_states = compute_hidden_states(directory, [full_window, "b" * 170])
    (actual,) = load_encoder("text", directory)([full_window + "b" * 170])
    assert_features_close(actual, 0.75 * first_states[0] + 0.25 * second_states[0])


@pytest.mark.parametrize(
    ("filename", "content", "expected_message"),
    [
        ("1_Pooling/config.json", {"pooling_mode": "attention"}, 'unknown pooling mode "attention"'),
        ("1_Pooling/config.json", {"pooling_mode_attention": True}, "unknown pooling mode"),
        ("modules.json", [{"type": "custom.Transformer", "path": ""}], '"custom.Transformer" as module 0'),
        ("modules.json", {"type": "Pooling"}, "does not hold a JSON list"),
        ("2_Dense/config.json", {"activation_function": "custom.Tanh"}, "unknown activation_function"),
        ("2_Dense/config.json", {"use_residual": True}, "sets use_residual"),
        ("sentence_bert_config.json", {"modality_config": {"message": {}}}, "sets modality_config"),
        ("config_sentence_transformers.json", {"model_type": "SparseEncoder"}, "sets model_type"),
        ("config.json", {"model_type": "bert", "auto_map": {"AutoModel": "custom.Model"}}, "its own Python code"),
    ],
)
def test_model_that_cannot_be_reproduced_is_rejected(bert, filename, content, expected_message):
    write_modules(bert, MEAN_POOLING, "Dense")
    write_dense_module(bert)
    write_json(bert / filename, content)
    with pytest.raises(EncoderError, match=expected_message):
        load_encoder("text", bert)


@pytest.mark.parametrize("model_class", ["GPT2Model", "GPT2LMHeadModel"])
def test_decoder_without_a_pooling_configuration_is_rejected(model_class):
    save_tiny_gpt2(Path("model"), model_class)
    with pytest.raises(EncoderError, match="has no pooling configuration"):
        load_encoder("text", "model")


@pytest.mark.parametrize(
    "filename", ["modules.json", "1_Pooling/config.json", "2_Dense/model.safetensors", "model.safetensors"]
)
def test_incomplete_directory_is_rejected_with_the_missing_file(bert, filename):
    write_modules(bert, MEAN_POOLING, "Dense")
    write_dense_module(bert)
    (bert / filename).unlink()
    with pytest.raises(EncoderError, match=f"it lacks {filename}"):
        load_encoder("text", bert)


def test_fingerprint_of_a_directory_covers_its_modules(bert):
    digests = set()
    for pooling_mode, dense_seed in [("mean", 0), ("max", 0), ("max", 1)]:
        write_modules(bert, {"pooling_mode": pooling_mode}, "Dense")
        write_dense_module(bert, dense_seed)
        digests.add(resolve_fingerprints(Choice(text=bert), ["text"])["text"].digest)
    assert len(digests) == 3


@pytest.mark.parametrize(("kind", "pool_states"), [("cls", lambda states: states[0]), ("mean", compute_mean)])
def test_version_1_fingerprint_still_truncates_and_ignores_the_modules(bert, kind, pool_states):
    write_modules(bert, {"pooling_mode": "max"}, "Normalize")
    write_json(bert / "sentence_bert_config.json", {"max_seq_length": 8})
    hashed_paths = [*sorted(bert.glob("*.json")), bert / "vocab.txt", bert / "model.safetensors"]
    revision = hash_bytes("".join(map(hash_file, hashed_paths)).encode())
    fingerprint = Fingerprint(kind, str(bert.resolve()), revision, preprocessing_version=1)
    store = open_stores(Path("cache"), {"text": fingerprint})["text"]
    texts = [*TEXTS, LONG_TEXT]

    with torch.no_grad():
        actual = get_spec(fingerprint).load(get_weights_path(store), CPU_FP32)(texts)

    assert_features_close(np.array(actual), torch.stack(list(map(pool_states, compute_hidden_states(bert, texts)))))


def test_japanese_tokenizer_splits_words_with_ipadic():
    pytest.importorskip("fugashi")
    tokenizer_config = {"tokenizer_class": "BertJapaneseTokenizer", "word_tokenizer_type": "mecab"}
    directory = save_bert(Path("model"), ["缶", "コーヒー", "を", "飲む"], tokenizer_config, **TINY_CONFIG)
    encode = load_encoder("text", directory)
    unspaced, spaced, unknown = encode(["缶コーヒーを飲む", "缶 コーヒー を 飲む", "猫"])
    assert np.array_equal(unspaced, spaced)
    assert not np.array_equal(unspaced, unknown)


def test_model_without_a_vocabulary_is_rejected():
    directory = save_bert(Path("model"), **TINY_CONFIG)
    for filename in ("vocab.txt", "tokenizer.json"):
        (directory / filename).unlink()
    with pytest.raises(EncoderError, match=r"it lacks tokenizer\.json"):
        load_encoder("text", "model")
