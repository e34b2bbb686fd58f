"""The public functions of adfit. Only this module combines the stages, renders reports and writes files.

Each function imports its implementation when called, so that `survey` does not load torch.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from itertools import chain, compress
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from adfeat.encoders.choice import Choice
from adfeat.errors import OutputError, format_ads, format_count, format_list
from adfeat.extraction.hardware import Hardware
from adfeat.files import write_files
from adfeat.outputs import check_output_table
from adfeat.progress import SILENT, Progress
from adfeat.store.fingerprint import format_encoders
from adfeat.table.options import ReadOptions, TableSource
from adfeat.table.write import serialize_csv, write_table
from adfit.options import AdSource, Recipe, Selection
from adfit.outputs import (
    ABLATION_FILENAME,
    COMPARISON_FILENAME,
    EXPLANATION_FILENAME,
    METRICS_FILENAME,
    PREDICTIONS_FILENAME,
    REPORT_FILENAME,
    check_run_directory,
    is_rate_table,
    is_score_table,
)
from adfit.report import documents
from adfit.report.notices import SYNTHETIC_NOTICE
from adfit.results import Ablation, Comparison, Evaluation, Explanations, Predictions
from adfit.surveys.rates import compute_rates

if TYPE_CHECKING:
    from adfit.data.dataset import Dataset
    from adfit.scoring.scorer import Scorer, ScoringBatch
    from adfit.scoring.scores import ScoreTable

_EVALUATION_FILENAMES = (METRICS_FILENAME, PREDICTIONS_FILENAME, REPORT_FILENAME)
_MAX_LISTED_INPUTS = 20
_PRELOADED_MODULES = ("sklearn.linear_model", "sklearn.model_selection", "adfit.report.charts")


def train(
    ads: TableSource,
    target: str | Sequence[str],
    out: str | Path,
    cache: str | Path = "cache",
    *,
    selection: Selection | None = None,
    recipe: Recipe | None = None,
    encoders: Choice | None = None,
    options: ReadOptions | None = None,
    progress: Progress = SILENT,
) -> Evaluation:
    """Train a model on cached features, test it on held-out ads, and save it.

    Args:
        ads: The ads table with the survey results, as a file or a DataFrame. `adfeat.extract` must have seen its ads.
        target: The columns to predict, as "a,b" or a list. A name with * matches several.
        out: The directory for model.json, model.safetensors, metrics.json, predictions.csv and report.html.
        cache: The cache directory.
        selection: The rows and columns to use, and how to split them.
        recipe: How to train.
        encoders: Which cached features to use. Default: the last extracted that cover the table.
        options: How to read `ads`.
        progress: Receives progress updates and notes.

    Returns:
        The accuracy on the test rows, beside that of the baselines.

    Raises:
        AdeffectError: The table is invalid or too small, the cache lacks its features, or `out` is not writable.

    Example:
        >>> evaluation = adfit.train("ads.csv", "willingness", "runs/willingness")
        >>> verdict = evaluation.targets["willingness"].verdict
    """
    from adfit.evaluation.assessment import add_attention, build_evaluation, build_run_info
    from adfit.model.checkpoint import MODEL_FILENAMES, serialize_model
    from adfit.scoring.scores import score_ads
    from adfit.training.fit import build_model, fit_predictor

    check_run_directory(out, [*MODEL_FILENAMES, *_EVALUATION_FILENAMES], [ads, selection and selection.talents])
    recipe = recipe or Recipe()
    dataset = _load_training_data(ads, target, cache, selection, recipe, encoders, options, progress)
    split = dataset.splitter.create_split(recipe.seed)
    fit = fit_predictor(dataset, split, recipe, progress)
    model = build_model(dataset, fit)

    scores = score_ads(model, dataset.ads)
    run_info = build_run_info(dataset, [split], recipe, is_cross_validation=False)
    test_interval = (scores.low[split.test], scores.high[split.test])
    evaluation = build_evaluation(dataset, [split], [fit], run_info, scores.values[split.test], test_interval)
    evaluation = add_attention(evaluation, dataset, split, model.predictor)
    predictions = documents.build_training_frame(
        evaluation, scores.to_frame(), split.to_labels(), dataset.labels.values
    )
    if refit_split := dataset.splitter.create_refit_split(split, recipe.seed):
        progress.note("The test took a large part of the ads, so the saved model is trained again on all of them.")
        model = build_model(dataset, fit_predictor(dataset, refit_split, recipe, progress))
    write_files(Path(out), serialize_model(model) | _serialize_evaluation(evaluation, predictions))
    return evaluation


def evaluate(
    ads: TableSource,
    target: str | Sequence[str],
    out: str | Path | None = None,
    cache: str | Path = "cache",
    *,
    folds: int | None = None,
    selection: Selection | None = None,
    recipe: Recipe | None = None,
    encoders: Choice | None = None,
    options: ReadOptions | None = None,
    progress: Progress = SILENT,
) -> Evaluation:
    """Cross-validate a recipe. A `split` column is ignored, and no model is saved.

    Args:
        ads: The ads table with the survey results, as a file or a DataFrame.
        target: The columns to predict, as "a,b" or a list. A name with * matches several.
        out: A directory for metrics.json, predictions.csv and report.html. If None, nothing is written.
        cache: The cache directory.
        folds: The number of folds. Default: 5.
        selection: The rows and columns to use, and how to split them.
        recipe: How to train.
        encoders: Which cached features to use. Default: the last extracted that cover the table.
        options: How to read `ads`.
        progress: Receives progress updates and notes.

    Returns:
        The accuracy on the held-out folds, beside that of the baselines.

    Raises:
        AdeffectError: The table is invalid or too small, the cache lacks its features, or `out` is not usable.

    Example:
        >>> metrics = adfit.evaluate("ads.csv", "willingness", folds=3).to_frame()
    """
    from adfit.evaluation.cross_validation import cross_validate

    check_run_directory(out, _EVALUATION_FILENAMES, [ads, selection and selection.talents])
    recipe = recipe or Recipe()
    dataset = _load_training_data(
        ads, target, cache, selection, recipe, encoders, options, progress, use_split_column=False
    )
    evaluation = cross_validate(dataset, recipe, folds, progress)
    if out:
        write_files(Path(out), _serialize_evaluation(evaluation, documents.build_held_out_frame(evaluation)))
    return evaluation


def ablate(
    ads: TableSource,
    target: str | Sequence[str],
    out: str | Path | None = None,
    cache: str | Path = "cache",
    *,
    folds: int | None = None,
    selection: Selection | None = None,
    recipe: Recipe | None = None,
    encoders: Choice | None = None,
    options: ReadOptions | None = None,
    progress: Progress = SILENT,
) -> Ablation:
    """Measure the accuracy with each modality alone, without each, and without each attention.

    Args:
        ads: The ads table with the survey results, as a file or a DataFrame.
        target: The columns to predict, as "a,b" or a list. A name with * matches several.
        out: A directory for ablation.csv and report.html. If None, nothing is written.
        cache: The cache directory.
        folds: The number of folds. Default: 5, or the split of `train` with a `split` column or 3,000 ads or more.
        selection: The rows and columns to use, and how to split them.
        recipe: How to train.
        encoders: Which cached features to use. Default: the last extracted that cover the table.
        options: How to read `ads`.
        progress: Receives progress updates and notes.

    Returns:
        Each variant's accuracy on the same held-out ads.

    Raises:
        AdeffectError: The table is invalid or too small, the cache lacks its features, or `out` is not usable.

    Example:
        >>> ablation = adfit.ablate("ads.csv", "willingness", recipe=adfit.Recipe("linear"))
        >>> r_without_audio = ablation.variants["without audio"]["willingness"].r
    """
    from adfit.evaluation.ablation import run_ablation
    from adfit.report.pages import render_ablation_page

    check_run_directory(out, [ABLATION_FILENAME, REPORT_FILENAME], [ads, selection and selection.talents])
    recipe = recipe or Recipe()
    dataset = _load_training_data(
        ads, target, cache, selection, recipe, encoders, options, progress, use_split_column=folds is None
    )
    ablation = run_ablation(dataset, recipe, folds, progress)
    if out:
        table = serialize_csv(documents.build_ablation_frame(ablation))
        write_files(Path(out), {ABLATION_FILENAME: table, REPORT_FILENAME: render_ablation_page(ablation).encode()})
    return ablation


def predict(
    model: str | Path,
    ads: AdSource,
    out: str | Path | None = None,
    cache: str | Path | None = None,
    *,
    update_cache: bool = True,
    settings: Mapping[str, object] | None = None,
    transcribe: bool = False,
    hardware: Hardware | None = None,
    options: ReadOptions | None = None,
    progress: Progress = SILENT,
) -> Predictions:
    """Score ads. New clips and texts are extracted with the model's own encoders.

    Args:
        model: The directory that `train` wrote.
        ads: A table file, a DataFrame, a directory of clips, a clip, or a list of clips.
        out: A .csv, .tsv or .xlsx file to write. If None, nothing is written.
        cache: A cache directory to read features from and add new ones to. If None, new features are discarded.
        update_cache: If False, `cache` is only read.
        settings: Values that apply to every ad, such as {"grp": 500}.
        transcribe: Whether to fill empty `text` and `narration` cells from the clips first.
        hardware: The device, precision and decoder for extraction.
        options: How to read `ads`.
        progress: Receives progress updates and notes.

    Returns:
        A table of scores with their intervals and percentiles, and the reason for each ad that could not be read.

    Raises:
        AdeffectError: The model or the table is invalid, or `out` exists and is not an earlier table of scores.

    Example:
        >>> scores = adfit.predict("runs/willingness", ["new/a.mp4", "new/b.mp4"], settings={"grp": 500}).table
    """
    from adfit.scoring.scorer import Scorer
    from adfit.scoring.scores import score_ads

    with Scorer(model, cache, hardware, update_cache) as scorer:
        table = scorer.read_table(ads, options, settings)
        if out:
            check_output_table(Path(out), [table.path], is_score_table)
        batch = scorer.load_batch(table, transcribe, progress)
    scores = score_ads(scorer.model, batch.ads)
    _report_input_warnings(scores, progress)
    if scorer.model.provenance.is_synthetic:
        progress.note(SYNTHETIC_NOTICE)
    predictions = scores.to_frame().set_index("id").reindex(table.ids).rename_axis("id").reset_index()
    if out:
        write_table(predictions, Path(out))
    return Predictions(predictions, batch.failures)


def compare(
    model: str | Path,
    ads: AdSource,
    out: str | Path | None = None,
    cache: str | Path | None = None,
    *,
    update_cache: bool = True,
    settings: Mapping[str, object] | None = None,
    transcribe: bool = False,
    hardware: Hardware | None = None,
    options: ReadOptions | None = None,
    progress: Progress = SILENT,
) -> Comparison:
    """Estimate which of 2 to 100 cuts is best, using only the inputs that all of them have.

    Args:
        model: The directory that `train` wrote.
        ads: A table file, a DataFrame, a directory of clips, or a list of clips.
        out: A directory for compare.json and report.html. If None, nothing is written.
        cache: A cache directory to read features from and add new ones to. If None, new features are discarded.
        update_cache: If False, `cache` is only read.
        settings: Values that apply to every cut, such as {"grp": 500}.
        transcribe: Whether to fill empty `text` and `narration` cells from the clips first.
        hardware: The device, precision and decoder for extraction.
        options: How to read `ads`.
        progress: Receives progress updates and notes.

    Returns:
        For each target, each cut's score and probability of being best, and the winner if there is one.

    Raises:
        AdeffectError: The model or the table is invalid, a cut cannot be read, or `out` is not usable.

    Example:
        >>> comparison = adfit.compare("runs/willingness", ["new/a.mp4", "new/b.mp4"], settings={"grp": 500})
        >>> winner = comparison.targets["willingness"].winner
    """
    from adfit.scoring.comparison import check_cut_count, compare_ads
    from adfit.scoring.scorer import Scorer

    check_run_directory(out, [COMPARISON_FILENAME, REPORT_FILENAME])
    with Scorer(model, cache, hardware, update_cache) as scorer:
        table = scorer.read_table(ads, options, settings)
        check_cut_count(len(table))
        batch = scorer.load_batch(table, transcribe, progress, is_comparison=True)
        batch.raise_on_failures()  # a winner among fewer cuts than were requested would mislead
        comparison = compare_ads(scorer.model, batch.ads, batch.campaigns)
        if out:
            report = render_scoring_report(scorer, batch, comparison).encode()
            write_files(Path(out), {COMPARISON_FILENAME: documents.serialize_json(comparison), REPORT_FILENAME: report})
    return comparison


def explain(
    model: str | Path,
    ads: AdSource,
    out: str | Path | None = None,
    cache: str | Path | None = None,
    *,
    update_cache: bool = True,
    settings: Mapping[str, object] | None = None,
    transcribe: bool = False,
    hardware: Hardware | None = None,
    options: ReadOptions | None = None,
    progress: Progress = SILENT,
) -> Explanations:
    """Score ads, and attribute each score to frames and modalities.

    Args:
        model: The directory that `train` wrote.
        ads: A table file, a DataFrame, a directory of clips, a clip, or a list of clips.
        out: A directory for explain.json and report.html. If None, nothing is written.
        cache: A cache directory to read features from and add new ones to. If None, new features are discarded.
        update_cache: If False, `cache` is only read.
        settings: Values that apply to every ad, such as {"grp": 500}.
        transcribe: Whether to fill empty `text` and `narration` cells from the clips first.
        hardware: The device, precision and decoder for extraction.
        options: How to read `ads`.
        progress: Receives progress updates and notes.

    Returns:
        Each ad's scores, frame and modality importance, attention weights, GRP curve and most similar training ads.

    Raises:
        AdeffectError: The model or the table is invalid, or `out` is not usable.

    Example:
        >>> explanations = adfit.explain("runs/willingness", "new/a.mp4")
        >>> len(explanations.ads["a"].importance["willingness"])
        15
    """
    from adfit.scoring.explanation import explain_ads
    from adfit.scoring.scorer import Scorer

    check_run_directory(out, [EXPLANATION_FILENAME, REPORT_FILENAME])
    with Scorer(model, cache, hardware, update_cache) as scorer:
        batch = scorer.load_batch(scorer.read_table(ads, options, settings), transcribe, progress)
        explanations = explain_ads(scorer.model, batch.ads, batch.durations, batch.failures)
        if out and explanations.ads:
            report = render_scoring_report(scorer, batch).encode()
            write_files(
                Path(out), {EXPLANATION_FILENAME: documents.serialize_json(explanations), REPORT_FILENAME: report}
            )
    return explanations


def export(model: str | Path, out: str | Path, *, progress: Progress = SILENT) -> pd.DataFrame:
    """Write a model to hand out: it holds no training ad's id, result, features or metadata.

    Args:
        model: The directory that `train` wrote.
        out: A new or empty directory for model.json and model.safetensors.
        progress: Receives notes on what is left out and on what remains.

    Returns:
        One row per `target`. `deviation` is the estimated RMS difference from the original's scores, as a fraction of
        the original's RMSE. `interval_factor` is the factor by which the intervals are widened for it.

    Raises:
        AdeffectError: The model is invalid or already an export, or `out` is not empty or not writable.

    Example:
        >>> deviations = adfit.export("runs/willingness", "client/willingness")
    """
    from adfit.model.checkpoint import MODEL_FILENAMES, load_model, serialize_model
    from adfit.model.export.conversion import export_model

    check_run_directory(out, MODEL_FILENAMES)
    if Path(out).exists() and any(Path(out).iterdir()):  # its other files would be handed out too
        raise OutputError(f"--out: {out} is not empty. Name a new directory.")
    exported, deviations = export_model(load_model(model), progress)
    write_files(Path(out), serialize_model(exported))
    return deviations


def survey(
    answers: TableSource,
    questions: Mapping[str, str | Sequence[str]] | None = None,
    out: str | Path | None = None,
    *,
    mean: str | Sequence[str] = (),
    wide: str | None = None,
    by: str | Sequence[str] = (),
    multiple: str | Sequence[str] = (),
    weight: str | None = None,
    missing: str | int | Sequence[str | int] = (),
    valid: str | int | Sequence[str | int] = (),
    ads: TableSource | None = None,
    options: ReadOptions | None = None,
    progress: Progress = SILENT,
) -> pd.DataFrame:
    """Aggregate survey answers to a rate per ad: the fraction of respondents who gave a positive answer.

    Args:
        answers: A table file or a DataFrame with one row per respondent and ad, and the ad in column `id`.
        questions: A mapping from a column to its positive answers, such as {"willingness": "4,5"}. The key
            "name:column" gives the rate another name. Blank cells and non-answers, such as "Don't know", are
            excluded from the rate.
        out: A .csv, .tsv or .xlsx file to write. If None, nothing is written.
        mean: The columns to average, as "liking" or "name:column". A mean that would have the name of a rate gets
            the suffix "_mean".
        wide: For a table with one row per respondent, the form of its headers, such as "{question}_{id}".
        by: The columns whose values define audience segments. "sex,age" gives the paper's eleven audiences.
        multiple: The multiple-choice columns, in which a blank cell is a response with no option selected.
        weight: The column of respondent weights.
        missing: More values that mean no answer, as "98,99" or [98, 99]. "column:9" applies to one column.
        valid: Values that are real answers although they look like missing-value codes, in the same form.
        ads: An ads table, as a file or a DataFrame, to add the rates to. If `out` is set, relative clip paths are
            rewritten relative to its directory.
        options: How to read ambiguous tables.
        progress: The receiver of notes, such as answers that no respondent gave.

    Returns:
        One row per ad, with `id` or the columns of `ads`. Each question `Q` adds the rate `Q` and the respondent
        count `Q_n` (Kish's effective sample size, if weighted), and each segment adds `Q@SEGMENT` and `Q_n@SEGMENT`.
        A mean adds the same columns, and the range of its answers as `Q_scale`.

    Raises:
        TableError: A table is invalid, a column is missing, no respondent gave a positive answer, a code far outside
            the scale is in neither `missing` nor `valid`, the ids do not match those of `ads`, or `out` exists and is
            not an earlier table of rates.

    Example:
        >>> answers = pd.DataFrame({"id": ["a", "a", "b"], "willingness": [5, 2, 4]})
        >>> adfit.survey(answers, {"willingness": "4,5"})["willingness"].tolist()
        [0.5, 1.0]
    """
    output_path = Path(out) if out else None
    rates = compute_rates(
        answers,
        questions,
        mean=mean,
        wide=wide,
        by=by,
        multiple=multiple,
        weight=weight,
        missing=missing,
        valid=valid,
        ads=ads,
        output_directory=output_path.parent if output_path else None,
        options=options,
        progress=progress,
    )
    if output_path:
        check_output_table(output_path, [answers, ads], partial(is_rate_table, new_rates=rates))
        write_table(rates, output_path)
    return rates


def render_scoring_report(scorer: Scorer, batch: ScoringBatch, comparison: Comparison | None = None) -> str:
    """Return the HTML report of `explain` or, with `comparison`, of `compare`. The server calls it too."""
    from adfit.report.pages import render_scoring_page
    from adfit.scoring.report_data import build_scoring_report

    return render_scoring_page(build_scoring_report(scorer, batch, comparison))


def _load_training_data(
    ads: TableSource,
    target: str | Sequence[str],
    cache: str | Path,
    selection: Selection | None,
    recipe: Recipe,
    encoders: Choice | None,
    options: ReadOptions | None,
    progress: Progress,
    use_split_column: bool = True,
) -> Dataset:
    """Return the data set on the training device. The libraries that later steps need load while shards are read."""
    import torch

    from adfeat.encoders.autodetect import choose_runtime
    from adfit.data.dataset import load_dataset, plan_dataset

    runtime = choose_runtime(recipe.device, workload="training", progress=progress)
    torch.backends.cudnn.deterministic = True
    plan = plan_dataset(ads, target, cache, selection, encoders, options, progress, use_split_column)
    with ThreadPoolExecutor(1, "import") as executor:
        executor.map(import_module, _PRELOADED_MODULES)
        dataset = load_dataset(plan, progress)
    progress.note(f"Encoders: {format_encoders(dataset.provenance.encoders)}")
    return dataset.to(runtime.device)


def _serialize_evaluation(evaluation: Evaluation, predictions: pd.DataFrame) -> dict[str, bytes]:
    from adfit.report.pages import render_evaluation_page

    return {
        METRICS_FILENAME: documents.serialize_json(evaluation),
        PREDICTIONS_FILENAME: serialize_csv(predictions),
        REPORT_FILENAME: render_evaluation_page(evaluation).encode(),
    }


def _report_input_warnings(scores: ScoreTable, progress: Progress) -> None:
    warnings = {
        "Missing, so the intervals are wider": scores.missing_inputs,
        "Unlike the training ads": scores.outlier_inputs,
    }
    for label, inputs_by_ad in warnings.items():
        if ad_counts := Counter(chain.from_iterable(inputs_by_ad)):
            entries = (f"{name} ({format_count(ad_count, 'ad')})" for name, ad_count in ad_counts.items())
            progress.note(f"{label}: {format_list(entries, _MAX_LISTED_INPUTS)}.")
    if adjusted_ids := list(compress(scores.ids, scores.adjustments)):
        progress.note(f"Cut, cropped or partly unread, as the column adjustments says: {format_ads(adjusted_ids)}.")
