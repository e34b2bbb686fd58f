"""The user's choice of encoders, as given in options."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from adfeat.encoders.registry import get_short_names
from adfeat.errors import EncoderError, format_suggestion

DEFAULT_PRESET = "standard"
ENCODER_PRESETS = {
    "standard": {"frames": "resnet", "audio": "soundnet", "text": "bert"},
    "paper": {"frames": "resnet", "audio": "soundnet", "text": "japanese"},
    "best": {"frames": "siglip", "audio": "whisper", "text": "minilm"},
}
OPTION_BY_MODALITY = {"frames": "frames", "audio": "audio", "text": "text", "narration": "text"}

EncoderNames = str | Path | Sequence[str | Path]


@dataclass(frozen=True)
class Choice:
    """Which encoders to use: a preset, with optional replacements for each modality.

    An encoder is named by a short name, a Hugging Face hub name or a path. For several encoders of one modality,
    separate the names with commas or pass a list.

    Args:
        encoders: The preset: "standard", "paper" or "best".
        frames: The frame encoders, such as "resnet" or "siglip".
        audio: The audio encoders, such as "soundnet", "whisper" or a file from `adfeat.pretrain`.
        text: The encoders of the text and the narration, such as "bert", "japanese" or "minilm".

    Example:
        >>> adfeat.extract("ads.csv", encoders=adfeat.Choice("standard", frames="resnet,siglip"))
    """

    encoders: str | None = None
    frames: EncoderNames | None = None
    audio: EncoderNames | None = None
    text: EncoderNames | None = None


def resolve_sources(choice: Choice, default_preset: str | None = DEFAULT_PRESET) -> dict[str, list[str]]:
    """Return each modality's sources. Without `default_preset`, only the modalities that `choice` names."""
    preset_name = choice.encoders or default_preset
    if preset_name is not None and preset_name not in ENCODER_PRESETS:
        raise EncoderError(f'no encoder set "{preset_name}". {format_suggestion(preset_name, ENCODER_PRESETS)}')
    preset = ENCODER_PRESETS[preset_name] if preset_name else {}
    sources = {}
    for modality, option in OPTION_BY_MODALITY.items():
        if names := getattr(choice, option) or preset.get(option):
            sources[modality] = list(dict.fromkeys(map(_resolve_source, _split_names(option, names))))
    return sources


def format_cli_arguments(sources: Mapping[str, list[str]], precision: str | None = None) -> list[str]:
    """Return the shortest command-line arguments that select `sources`, by modality, whatever a cache has."""
    candidates = []
    for preset_name in (*ENCODER_PRESETS, None):
        preset_sources = resolve_sources(Choice(preset_name), default_preset=None)
        options = {"--encoders": preset_name} if preset_name else {}
        for modality, names in sources.items():
            if names != preset_sources.get(modality):
                options[f"--{OPTION_BY_MODALITY[modality]}"] = ",".join(names)
        candidates.append(options)
    options = min(candidates, key=len)
    if precision:
        options["--precision"] = precision
    return [argument for pair in options.items() for argument in pair]


def _split_names(option: str, names: EncoderNames) -> list[str]:
    if not isinstance(names, str | Path):
        return list(map(str, names))
    if isinstance(names, Path) or os.path.exists(names):  # noqa: PTH110 (Path.exists raises for a long name)
        return [str(names)]  # a path may contain a comma
    parts = [part.strip() for part in names.split(",")]
    if not all(parts):
        raise EncoderError(f'--{option}: "{names}" has an empty name. Separate encoders with single commas.')
    return parts


def _resolve_source(name: str) -> str:
    if source := get_short_names().get(name):
        return source
    return str(Path(name).resolve()) if Path(name).exists() or name.startswith(".") else name
