"""Speech recognition with Whisper.

Whisper hallucinates text on music and silence. Its no-speech probability is also high for a few words after music,
so, as in Whisper's own rule, it never rejects a chunk alone: the transcript's log probability decides.
"""

import re
import zlib
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from transformers import AutoProcessor

from adfeat.encoders.catalog.whisper import WHISPER_SAMPLE_RATE
from adfeat.encoders.device import Runtime
from adfeat.encoders.pretrained import load_model
from adfeat.transcription.speech_model import read_language_token_ids

DEFAULT_MODEL = "openai/whisper-small"

_SILENCE_THRESHOLD = 1e-3  # peak amplitude, as a fraction of full scale
_NO_SPEECH_THRESHOLD = 0.1  # probability of the no-speech token, below which a chunk is taken to hold speech
_LOGPROB_THRESHOLD = -1.0  # mean per token; the value that Whisper's authors use
_MIN_LOGPROB_GAIN = 1.0  # mean per token, over the same transcript's on silence
_COMPRESSION_RATIO_THRESHOLD = 2.4  # a higher ratio indicates a repetition loop

_MAX_TOKENS_PER_SECOND = 12  # above the rate of fast Japanese speech
_TOKEN_LIMIT_MARGIN = 10  # tokens

_CHUNK_SAMPLES = 30 * WHISPER_SAMPLE_RATE
_PAUSE_SEARCH_SAMPLES = 5 * WHISPER_SAMPLE_RATE
_PAUSE_SAMPLES = WHISPER_SAMPLE_RATE // 10

# For example "[Music]", "(applause)", "*laughs*" and "♪~".
_SOUND_ANNOTATION_PATTERN = re.compile(r"[\[(（【][^\])）】]*[\])）】]|\*[^*]*\*|[♪♫]+[~〜]*")


class _Hypothesis(NamedTuple):
    token_ids: torch.Tensor  # (1, tokens), including the prompt
    generated_count: int
    text: str  # after `filter_transcript`
    mean_logprob: float


class SpeechRecognizer:
    """A multilingual Whisper model. If `language` is None, the language is detected for each chunk."""

    def __init__(self, model_directory: Path, language: str | None, runtime: Runtime) -> None:
        self._runtime = runtime
        self._model = load_model("WhisperForConditionalGeneration", model_directory, runtime)
        self._processor = AutoProcessor.from_pretrained(model_directory, trust_remote_code=False)
        self._generation_config = self._model.generation_config
        token_ids = read_language_token_ids(model_directory)
        self._language_token_ids = {language: token_ids[language]} if language else token_ids
        # Timestamps and control tokens follow the end-of-text token in the vocabulary. The model's own lists also
        # suppress brackets and the empty transcript, which forces words in place of "[Music]".
        self._control_token_ids = list(range(self._processor.tokenizer.eos_token_id + 1, self._model.config.vocab_size))
        self._annotation_token_ids = list(self._generation_config.suppress_tokens or ())
        self._generation_config.begin_suppress_tokens = None

    @torch.no_grad()
    def transcribe_waveform(self, waveform: np.ndarray) -> str:
        """Return the speech in a mono 16 kHz `waveform`, or "" if there is none."""
        transcripts = [self._transcribe_chunk(chunk) for chunk in split_at_pauses(waveform)]
        return " ".join(filter(None, transcripts))

    def _transcribe_chunk(self, chunk: np.ndarray) -> str:
        if np.abs(chunk).max() < _SILENCE_THRESHOLD:
            return ""
        encoder_outputs = self._encode_chunk(chunk)
        language, no_speech_probability = self._detect_language_and_speech(encoder_outputs)
        max_token_count = _TOKEN_LIMIT_MARGIN + int(_MAX_TOKENS_PER_SECOND * len(chunk) / WHISPER_SAMPLE_RATE)
        hypothesis = self._decode_chunk(encoder_outputs, language, max_token_count, allow_annotations=True)
        if no_speech_probability < _NO_SPEECH_THRESHOLD:
            if hypothesis.text:
                return hypothesis.text
            # Decoding often ends after "[Music]", before the words that follow it.
            hypothesis = self._decode_chunk(encoder_outputs, language, max_token_count, allow_annotations=False)
        if hypothesis.text and self._is_probable_on_silence(hypothesis):
            return ""
        return hypothesis.text

    def _encode_chunk(self, chunk: np.ndarray) -> Any:
        spectrogram = self._processor(chunk, sampling_rate=WHISPER_SAMPLE_RATE, return_tensors="pt").input_features
        return self._model.get_encoder()(spectrogram.to(self._runtime.device, self._runtime.dtype))

    def _detect_language_and_speech(self, encoder_outputs: Any) -> tuple[str, float]:
        """Return the most probable language code and the no-speech probability, both from one decoder step."""
        start_token_ids = torch.tensor([[self._generation_config.decoder_start_token_id]], device=self._runtime.device)
        output = self._model(encoder_outputs=encoder_outputs, decoder_input_ids=start_token_ids, use_cache=False)
        probabilities = output.logits[0, -1].float().softmax(0).cpu()
        language = max(self._language_token_ids, key=lambda code: float(probabilities[self._language_token_ids[code]]))
        no_speech_token_id = self._generation_config.no_timestamps_token_id - 1
        return language, float(probabilities[no_speech_token_id])

    def _decode_chunk(
        self, encoder_outputs: Any, language: str, max_token_count: int, allow_annotations: bool
    ) -> _Hypothesis:
        """Decode greedily. The log probability is that before token suppression."""
        suppressed_ids = [] if allow_annotations else self._annotation_token_ids
        self._generation_config.suppress_tokens = self._control_token_ids + suppressed_ids
        output = self._model.generate(
            encoder_outputs=encoder_outputs,
            language=language,
            task="transcribe",
            return_timestamps=False,
            num_beams=1,
            max_new_tokens=max_token_count,
            return_dict_in_generate=True,
            output_logits=True,
        )
        logits = torch.cat(output.logits).float()  # (generated tokens, vocabulary)
        token_ids = output.sequences[0, -len(logits) :]
        mean_logprob = -float(F.cross_entropy(logits, token_ids))
        text = filter_transcript(self._processor.decode(token_ids.tolist(), skip_special_tokens=True), mean_logprob)
        return _Hypothesis(output.sequences, len(token_ids), text, mean_logprob)

    def _is_probable_on_silence(self, hypothesis: _Hypothesis) -> bool:
        """Stock phrases such as "Thank you for watching" pass the log probability threshold whatever the audio is."""
        input_ids = hypothesis.token_ids[:, :-1]
        output = self._model(encoder_outputs=self._silence_encoding, decoder_input_ids=input_ids, use_cache=False)
        generated = slice(-hypothesis.generated_count, None)
        silence_logprob = -float(
            F.cross_entropy(output.logits[0, generated].float(), hypothesis.token_ids[0, generated])
        )
        return hypothesis.mean_logprob - silence_logprob < _MIN_LOGPROB_GAIN

    @cached_property
    def _silence_encoding(self) -> Any:
        return self._encode_chunk(np.zeros(WHISPER_SAMPLE_RATE, np.float32))


def filter_transcript(raw_text: str, mean_logprob: float) -> str:
    """Return `raw_text` without sound annotations, or "" if it is improbable, repetitive or only punctuation."""
    text = " ".join(_SOUND_ANNOTATION_PATTERN.sub(" ", raw_text).split())
    text_bytes = text.encode()
    compression_ratio = len(text_bytes) / len(zlib.compress(text_bytes))
    if mean_logprob <= _LOGPROB_THRESHOLD or compression_ratio > _COMPRESSION_RATIO_THRESHOLD:
        return ""
    return text if any(character.isalnum() for character in text) else ""


def split_at_pauses(waveform: np.ndarray) -> list[np.ndarray]:
    """Split a 16 kHz `waveform` into chunks of at most 30 s, dropping an excess of up to 0.1 s at the end.

    Each chunk ends in the quietest 0.1 s of its last 5 s, so that no word is split.
    """
    chunks = []
    search_start = _CHUNK_SAMPLES - _PAUSE_SEARCH_SAMPLES
    while len(waveform) > _CHUNK_SAMPLES + _PAUSE_SAMPLES:
        mean_amplitudes = np.abs(waveform[search_start:_CHUNK_SAMPLES]).reshape(-1, _PAUSE_SAMPLES).mean(1)
        pause_start = search_start + int(mean_amplitudes.argmin()) * _PAUSE_SAMPLES
        split_index = pause_start + _PAUSE_SAMPLES // 2
        chunks.append(waveform[:split_index])
        waveform = waveform[split_index:]
    chunks.append(waveform[:_CHUNK_SAMPLES])
    return chunks
