"""Finding a Whisper model's files, and validating --model and --language without loading its weights."""

from collections.abc import Collection
from functools import partial
from pathlib import Path

from transformers.models.whisper.tokenization_whisper import LANGUAGES, TO_LANGUAGE_CODE

from adfeat.encoders.hub import download_snapshot
from adfeat.encoders.model_files import Listing, find_missing_tokenizer, find_missing_weights, read_json, select_missing
from adfeat.errors import EncoderError, format_suggestion

_GENERATION_CONFIG_FILE = "generation_config.json"


def download_speech_model(name: str, language: str | None) -> Path:
    """Return the complete directory of the multilingual Whisper model `name`, which is a hub name or a path."""
    is_path = Path(name).exists() or name.startswith(".")
    source = str(Path(name).resolve()) if is_path else name
    try:
        directory = download_snapshot(source, find_missing_files=partial(_find_missing_files, name))
    except EncoderError as error:
        raise EncoderError(f"--model: {error}") from error
    validate_language(language, read_language_token_ids(directory))
    return directory


def validate_language(language: str | None, supported_codes: Collection[str] = LANGUAGES) -> None:
    """By default, `supported_codes` are those of any Whisper model."""
    if language and language not in supported_codes:
        suggestion = format_suggestion(TO_LANGUAGE_CODE.get(language.lower(), language.lower()), supported_codes)
        raise EncoderError(f'--language: Whisper does not support the language "{language}". {suggestion}')


def read_language_token_ids(directory: Path) -> dict[str, int]:
    """Return the token id of each language code. An English-only model has none."""
    ids_by_token = read_json(directory / _GENERATION_CONFIG_FILE).get("lang_to_id") or {}
    return {token.strip("<|>"): token_id for token, token_id in ids_by_token.items()}


def _find_missing_files(name: str, directory: Path, listing: Listing) -> list[str]:
    """Raises EncoderError as soon as the configuration shows another kind of model, before weights are downloaded."""
    if missing_files := select_missing(directory, ["config.json"]):
        return missing_files
    is_whisper = read_json(directory / "config.json").get("model_type") == "whisper"
    is_english_only = (directory / _GENERATION_CONFIG_FILE).exists() and not read_language_token_ids(directory)
    if not is_whisper or is_english_only:
        raise EncoderError(f"{name} is not a multilingual Whisper model.")
    # transformers 5 saves the feature extractor's settings in the processor's file
    has_processor_config = "processor_config.json" in (listing or ()) or (directory / "processor_config.json").exists()
    processor_file = "processor_config.json" if has_processor_config else "preprocessor_config.json"
    return [
        *select_missing(directory, [_GENERATION_CONFIG_FILE, processor_file]),
        *find_missing_tokenizer(directory, listing),
        *find_missing_weights(directory, listing),
    ]
