"""Transcribes the clips of an ads table, for the rows whose `narration` or `text` cell is empty."""

from collections.abc import Generator
from dataclasses import replace
from functools import cached_property

import numpy as np

from adfeat.encoders.autodetect import choose_runtime
from adfeat.encoders.catalog.whisper import WHISPER_SAMPLE_RATE
from adfeat.errors import ClipError, require_extra
from adfeat.extraction.contents import hash_table
from adfeat.media.clip import DecodeRequest
from adfeat.media.pool import DecoderPool
from adfeat.modalities import TEXT_MODALITIES
from adfeat.progress import SILENT, Progress
from adfeat.store.index import Index
from adfeat.system import configure_allocator
from adfeat.table.ads import AUTO_TRANSCRIBED_COLUMN, AdsTable
from adfeat.transcription.captions import CaptionRecognizer
from adfeat.transcription.speech import DEFAULT_MODEL, SpeechRecognizer
from adfeat.transcription.speech_model import download_speech_model, validate_language

RowResult = dict[str, str] | ClipError  # the recognized text by column name, or why the clip cannot be read


class Transcriber:
    """Recognizes speech and captions. Each model is loaded on first use and then reused."""

    def __init__(
        self, model: str | None = None, language: str | None = None, device: str = "auto", progress: Progress = SILENT
    ) -> None:
        require_extra("transcribe", "rapidocr", "onnxruntime")
        configure_allocator()
        validate_language(language)
        # The default model is downloaded only if a clip has audio to transcribe.
        self._model_directory = download_speech_model(model, language) if model else None
        self._language = language
        self._runtime = choose_runtime(device, progress=progress)

    @cached_property
    def _speech_recognizer(self) -> SpeechRecognizer:
        model_directory = self._model_directory or download_speech_model(DEFAULT_MODEL, self._language)
        return SpeechRecognizer(model_directory, self._language, self._runtime)

    @cached_property
    def _caption_recognizer(self) -> CaptionRecognizer:
        return CaptionRecognizer(self._runtime)

    def fill_table(self, table: AdsTable, progress: Progress = SILENT) -> AdsTable:
        """Return a copy of `table` with its empty text cells filled. Rows with unreadable clips are unchanged."""
        for column in TEXT_MODALITIES:
            table = table.with_column(column, table.get_strings(column).copy())
        for row_index, result in self.transcribe_rows(table, progress):
            if isinstance(result, ClipError):
                continue
            for column, text in result.items():
                table.cells.loc[table.cells.index[row_index], column] = text
        return table

    def transcribe_rows(self, table: AdsTable, progress: Progress) -> Generator[tuple[int, RowResult]]:
        """Yield (row index, result) for each row that has a clip and an empty text cell not yet attempted."""
        pending_columns = _find_pending_columns(table)
        contents = hash_table(table.take(np.array(list(pending_columns), int)), Index())
        results: dict[tuple[str, ...], RowResult] = {}  # by content hash, so rows with the same clip decode it once
        progress.start("clips", len(pending_columns))
        with DecoderPool(1) as decoder_pool:
            for pending_index, (row_index, columns) in enumerate(pending_columns.items()):
                record = contents.records[pending_index]
                result_key = (record.clip_key, *columns)
                if record.path in contents.file_errors:
                    results[result_key] = ClipError(contents.file_errors[record.path])
                elif result_key not in results:
                    results[result_key] = self._transcribe_clip(
                        decoder_pool, contents.create_request(pending_index), columns
                    )
                yield row_index, results[result_key]
                progress.advance()

    def _transcribe_clip(self, decoder_pool: DecoderPool, base_request: DecodeRequest, columns: list[str]) -> RowResult:
        request = replace(
            base_request,
            decode_video="text" in columns,
            decode_audio="narration" in columns,
            sample_rate=WHISPER_SAMPLE_RATE,
            keep_aspect_ratio=True,
        )
        try:
            clip = decoder_pool.submit(request).result()
        except ClipError as error:
            return error
        texts = dict.fromkeys(columns, "")
        if request.decode_video and clip.frames is not None:
            texts["text"] = self._caption_recognizer.recognize_captions(clip)
        if request.decode_audio and clip.waveform is not None:
            texts["narration"] = self._speech_recognizer.transcribe_waveform(clip.waveform)
        return texts


def _find_pending_columns(table: AdsTable) -> dict[int, list[str]]:
    """Return the text columns that are empty and not yet attempted, by row index, for rows that have a clip."""
    auto_transcribed_cells = table.get_strings(AUTO_TRANSCRIBED_COLUMN)
    cells_by_column = {column: table.get_strings(column) for column in TEXT_MODALITIES}
    pending_columns = {}
    for row_index, clip_path in enumerate(table.paths):
        attempted_columns = auto_transcribed_cells[row_index].split()
        empty_columns = [column for column in TEXT_MODALITIES if not cells_by_column[column][row_index]]
        columns = [column for column in empty_columns if column not in attempted_columns]
        if clip_path and columns:
            pending_columns[row_index] = columns
    return pending_columns
