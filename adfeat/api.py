"""The public functions of adfeat. Each imports its implementation when called, so only some load torch or pandas."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from adfeat.encoders.choice import Choice, resolve_sources
from adfeat.errors import ClipError
from adfeat.extraction.hardware import Hardware
from adfeat.media.clip import DecodeRequest
from adfeat.media.sampled_clip import SampledClip
from adfeat.pretraining.result import ProbeResult
from adfeat.progress import SILENT, Progress
from adfeat.signals import unwind_on_sigterm
from adfeat.store.index_file import load_index, save_index
from adfeat.store.lock import lock_cache
from adfeat.table.options import ReadOptions, TableSource
from adfeat.transcription.result import TranscriptionResult

if TYPE_CHECKING:
    from adfeat.extraction.pipeline import ExtractionResult
    from adfeat.store.prune import PrunePlan
    from adfeat.store.status import CacheStatus


def extract(
    ads: TableSource,
    cache: str | Path = "cache",
    *,
    encoders: Choice | None = None,
    hardware: Hardware | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    options: ReadOptions | None = None,
    progress: Progress = SILENT,
) -> ExtractionResult:
    """Compute the features that a cache lacks for some ads, and update its features.h5.

    Args:
        ads: The ads table, as a file or a DataFrame, or a directory of clips.
        cache: The cache directory. It is created if necessary.
        encoders: The encoders. Default: those that the cache has, or else the "standard" preset.
        hardware: The device, precision and decoder.
        workers: The number of local worker processes. Default: one for each GPU, or none.
        scheduler: The address of a dask scheduler whose workers share this file system.
        options: How to read `ads`.
        progress: Receives progress updates and notes.

    Returns:
        The numbers of clips and texts encoded, and the reason for each ad that failed. A failed ad raises no error.

    Raises:
        AdeffectError: The table is invalid, the cache is damaged, or an encoder or the device is unavailable.

    Example:
        >>> result = adfeat.extract("ads.csv", "cache")
        >>> result.failures
        {}
    """
    from adfeat.encoders.resolve import cache_weights
    from adfeat.extraction.contents import hash_table, register_table
    from adfeat.extraction.encoder_selection import select_encoders, uses_whole_files
    from adfeat.extraction.executor import CacheExecutor
    from adfeat.extraction.pipeline import extract_features
    from adfeat.outputs import check_output_directory
    from adfeat.store.compaction import compact_shards
    from adfeat.store.saved_options import read_known_ads
    from adfeat.store.shards import open_stores
    from adfeat.store.view import FAILURES_FILENAME, FAILURES_SIGNATURE, list_missing_shards
    from adfeat.table.ads import CAST_COLUMNS, METADATA_COLUMNS, NUMERIC_COLUMNS

    cache_directory = Path(cache)
    table = read_known_ads(ads, options, load_index(cache_directory))
    for column in NUMERIC_COLUMNS:  # reports now what training would refuse after a long extraction
        table.parse_numbers(column)
    table.raise_if_invalid()
    check_output_directory(cache_directory, {FAILURES_FILENAME: FAILURES_SIGNATURE}, [ads], option="--cache")
    progress.note(table.describe_columns(METADATA_COLUMNS, CAST_COLUMNS))

    with unwind_on_sigterm(), lock_cache(cache_directory, progress):
        index = load_index(cache_directory)
        for path in list_missing_shards(cache_directory):
            progress.note(f"{path} is missing. Its features are computed again when their table is extracted.")
        contents = hash_table(table, index, progress)
        fingerprints, hardware = select_encoders(
            index, encoders or Choice(), contents.list_modalities(), hardware or Hardware(), contents.has_absent_clips
        )
        stores = open_stores(cache_directory, fingerprints)
        cache_weights(stores)
        register_table(contents, index, progress)
        executor = CacheExecutor(cache_directory, index, hardware, workers, scheduler)
        result = extract_features(contents, stores, executor, progress, include_black_frame=True)
        index.finish_extraction(fingerprints, table.ids, result.failures)
        save_index(index, cache_directory)
        compact_shards(cache_directory, index)
    if uses_whole_files(index):
        remedy = "To change that, name its encoders again (--encoders, or --frames and --audio) with all clips present."
        progress.note(f"This cache is from 0.1.0, and encodes clips with their leader, bars and loudness. {remedy}")
    return result


def decode_clip(path: str | Path, start: float | None = None, end: float | None = None) -> SampledClip:
    """Decode a video, audio or image file as `extract` does: without leader, tail and black bars, at one loudness.

    Args:
        path: The file. Its content decides its format.
        start: Where the programme starts, in seconds. Default: detected.
        end: Where it ends. Default: detected.

    Returns:
        The 15 frames, the waveform and the duration that the encoders are given, and what was changed.

    Raises:
        AdeffectError: The file is missing, cannot be read correctly or exceeds a limit, or the times are outside it.

    Example:
        >>> clip = adfeat.decode_clip("new/a.mp4")
        >>> len(clip.frames)
        15
    """
    from adfeat.media.pool import DecoderPool

    if not Path(path).is_file():
        raise ClipError(f"{path}: no such file.")
    request = DecodeRequest(str(Path(path).absolute()), start_seconds=start, end_seconds=end)
    with DecoderPool(1) as decoders:  # a process of its own, so that a damaged file cannot crash or hang this one
        try:
            clip = decoders.submit(request).result()
        except ClipError as error:
            raise ClipError(f"{path}: {error}.") from error
        frames = None if clip.frames is None else clip.frames[list(clip.frame_indices)]
        waveform = None if clip.waveform is None else clip.waveform.copy()  # out of the pool's shared memory
    return SampledClip(frames, waveform, clip.duration, clip.adjustments)


def status(cache: str | Path = "cache") -> CacheStatus:
    """Summarize the contents of a cache.

    Args:
        cache: The cache directory.

    Returns:
        The numbers of ads and failures, and the size of each encoder's features.

    Raises:
        AdeffectError: The cache is missing or damaged.

    Example:
        >>> adfeat.status("cache").failure_count
        0
    """
    from adfeat.store.status import summarize_cache

    return summarize_cache(load_index(Path(cache), must_exist=True))


def verify(cache: str | Path = "cache", progress: Progress = SILENT) -> list[Path]:
    """Check every file of a cache against its hash. If the cache is writable, move damaged files to `damaged/`.

    A damaged index is restored from its backup, and the intact rows of a damaged shard are kept.

    Args:
        cache: The cache directory.
        progress: Receives progress updates and notes.

    Returns:
        The paths of the damaged and the missing files. The next `extract` computes their features again.

    Raises:
        AdeffectError: There is no cache in that directory.

    Example:
        >>> adfeat.verify("cache")
        []
    """
    from adfeat.store.verify import verify_cache

    return verify_cache(Path(cache), progress)


def prune(
    cache: str | Path = "cache",
    ads: TableSource | None = None,
    *,
    options: ReadOptions | None = None,
    remove: str | Sequence[str] = (),
    confirm: bool | Callable[[PrunePlan], bool] = False,
    progress: Progress = SILENT,
) -> PrunePlan:
    """Plan to delete the rows that no ad uses, the superseded encoders and the quarantined files.

    Nothing is deleted without `confirm`. The only features of an absent clip are deleted only if `remove` names it.

    Args:
        cache: The cache directory.
        ads: An ads table, as a file or a DataFrame. If given, other ads whose clips are present are deleted too.
        options: How to read `ads`.
        remove: Ads to delete even if their clips are absent: ids as in features.h5, or tables as in `status`.
        confirm: True to delete, or a function that receives the plan, unless it is empty, and returns True to delete.
        progress: Receives progress updates and notes.

    Returns:
        The plan, whether or not it was confirmed.

    Raises:
        AdeffectError: The cache is missing or damaged, its last extraction was interrupted, `ads` is invalid, or
            `remove` names something that the cache lacks.

    Example:
        >>> adfeat.prune("cache").ad_ids  # a dry run
        []
        >>> plan = adfeat.prune("cache", confirm=True)
    """
    from adfeat.extraction.contents import hash_table
    from adfeat.store.prune import CachePruner
    from adfeat.store.retention import retain_ads
    from adfeat.store.saved_options import read_known_ads

    cache_directory = Path(cache)
    load_index(cache_directory, must_exist=True)
    with lock_cache(cache_directory, progress):
        index = load_index(cache_directory)
        retained_table = None
        if ads is not None:
            table = read_known_ads(ads, options, index)
            table.raise_if_invalid()
            retained_table = hash_table(table, index).table_record
        retention = retain_ads(index, retained_table, [remove] if isinstance(remove, str) else remove, progress)
        pruner = CachePruner(index, retention)
        if not pruner.plan.is_empty and (confirm(pruner.plan) if callable(confirm) else confirm):
            pruner.execute_plan()
    return pruner.plan


def download(choice: Choice | None = None) -> dict[str, Path]:
    """Download the encoders' weights into the Hugging Face cache, for machines without a network.

    Args:
        choice: The encoders. Default: the "standard" preset.

    Returns:
        The local directory of each model, by name. Weights that are a single local file are omitted.

    Raises:
        AdeffectError: A model cannot be downloaded.

    Example:
        >>> directories = adfeat.download(adfeat.Choice("best"))
    """
    from adfeat.encoders.hub import download_snapshot
    from adfeat.encoders.registry import get_source_path

    directories = {}
    for sources in resolve_sources(choice or Choice()).values():
        for source in sources:
            path = get_source_path(source)
            if path is None or not path.is_file():
                directories[source] = download_snapshot(source)
    return directories


def transcribe(
    ads: TableSource,
    out: str | Path,
    *,
    model: str | None = None,
    language: str | None = None,
    device: str = "auto",
    options: ReadOptions | None = None,
    progress: Progress = SILENT,
) -> TranscriptionResult:
    """Write a copy of an ads table with empty `narration` cells filled by Whisper and empty `text` cells by OCR.

    The column `machine_made` lists the cells that were attempted. The output is saved every 30 seconds. If `out`
    exists, transcription resumes in it, and its non-empty cells are never replaced. Requires the `transcribe` extra.

    Args:
        ads: The ads table with a `video` column, as a file or a DataFrame, or a directory of clips.
        out: The output table: a .csv, .tsv or .xlsx file.
        model: The hub name or directory of a multilingual Whisper model. Defaults to "openai/whisper-small".
        language: A language code such as "ja" or "en". By default, it is detected for every 30 seconds of audio.
        device: "auto", "cpu" or "cuda".
        options: How to parse `ads`.
        progress: Receives progress updates and notes.

    Returns:
        The number of cells filled, and an error message for each ad whose clip could not be read.

    Raises:
        TableError: `ads` is invalid, or `out` is the input or an existing table that `transcribe` did not write.
        EncoderError: `model` cannot be loaded, `language` is not supported, or `device` is unusable.
        AdeffectError: The `transcribe` extra is not installed.

    Example:
        >>> result = adfeat.transcribe("ads.xlsx", "transcribed.xlsx", language="ja")
        >>> result.failures
        {}
    """
    from adfeat.transcription.output import open_output_table, read_source_table
    from adfeat.transcription.table import Transcriber

    source_table = read_source_table(ads, Path(out), options)
    transcriber = Transcriber(model, language, device, progress)
    with open_output_table(source_table, Path(out), progress) as output_table:
        output_table.fill_empty_cells(transcriber, progress)
    return TranscriptionResult(cells=output_table.filled_cell_count, failures=output_table.failures)


def pretrain(
    source: TableSource,
    out: str | Path,
    *,
    holdout: str | None = None,
    steps: int = 4000,
    name: str | None = None,
    credit: str = "",
    seed: int = 0,
    device: str = "auto",
    options: ReadOptions | None = None,
    progress: Progress = SILENT,
) -> ProbeResult | None:
    """Train SoundNet-5 on labeled audio files, and write weights that `extract` accepts as its audio encoder.

    Args:
        source: An UrbanSound8K directory, or a table (a file or a DataFrame) with the columns `audio` (a path),
            `label` and, optionally, `fold`. The first 30 seconds of each file are used.
        out: The safetensors file to write.
        holdout: A fold to exclude from training and to evaluate the trunk on, by linear probe.
        steps: The number of training steps, each on a batch of 32 crops.
        name: The dataset's name in reports. Defaults to the file or directory name of `source`.
        credit: The dataset's authors and license, which are stored in `out`.
        seed: The seed for initialization, sampling and augmentation.
        device: "auto", "cpu" or "cuda".
        options: How to parse `source`, if it is a table.
        progress: Receives progress updates and notes.

    Returns:
        The linear probe's accuracy on the `holdout` fold, or None if `holdout` is not given.

    Raises:
        TableError: `source` is invalid, lists an unreadable file or has fewer than two distinct labels, or `holdout`
            matches no rows or all rows.
        EncoderError: `device` is unusable.

    Example:
        >>> result = adfeat.pretrain("UrbanSound8K", "urban.safetensors", holdout="10")
        >>> print(f"trained: {result.trained:.3f}, random: {result.random:.3f}")
    """
    from adfeat.encoders.autodetect import choose_runtime
    from adfeat.encoders.networks.soundnet import save_soundnet
    from adfeat.outputs import check_output_file
    from adfeat.pretraining.audio_dataset import read_audio_dataset
    from adfeat.pretraining.output import is_pretrained_weights_file
    from adfeat.pretraining.probe import evaluate_trunk
    from adfeat.pretraining.train import train_soundnet

    check_output_file(Path(out), [source], is_pretrained_weights_file)
    dataset = read_audio_dataset(source, options)
    holdout_mask = dataset.get_holdout_mask(holdout)
    runtime = choose_runtime(device, workload="training", progress=progress)
    network = train_soundnet(dataset, ~holdout_mask, steps, seed, runtime, progress)
    save_soundnet(network, Path(out), dataset.describe_training_set(~holdout_mask, name), credit)
    return evaluate_trunk(network, dataset, holdout_mask) if holdout else None


def make_demo(folder: str | Path, ads: int = 160, progress: Progress = SILENT) -> Path:
    """Write a synthetic archive: `clips/`, the ads table `ads.csv`, and `cuts.csv` with two cuts of a new ad.

    The survey results are simulated from known effects of each modality. The same `ads` gives the same archive.

    Args:
        folder: The output directory. It is created if necessary, and the clips of an earlier demo are reused.
        ads: The number of ads in `ads.csv`.
        progress: Receives progress updates.

    Returns:
        The path of `ads.csv`.

    Raises:
        AdeffectError: `folder` contains an archive that is not a demo.

    Example:
        >>> adfeat.make_demo("demo", ads=24)
        PosixPath('demo/ads.csv')
    """
    from adfeat.demo.ads import generate_ad, generate_comparison_cuts
    from adfeat.demo.archive import prepare_directory, write_clips, write_tables

    output_directory = Path(folder)
    prepare_directory(output_directory)
    training_ads = [generate_ad(ad_index) for ad_index in range(ads)]
    comparison_cuts = generate_comparison_cuts()
    write_clips([*training_ads, *comparison_cuts], output_directory, progress)
    return write_tables(training_ads, comparison_cuts, output_directory)
