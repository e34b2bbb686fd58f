"""The paper's rates, and mean scores: for each ad and segment, a weighted mean over its respondents."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from adfeat.errors import TableError
from adfeat.progress import SILENT, Progress
from adfeat.table.ads import read_ads
from adfeat.table.options import ReadOptions, TableSource
from adfeat.table.sheet import Sheet
from adfit.surveys.answer_table import AnswerTable, SurveyColumns, read_answers
from adfit.surveys.answers import match_answers
from adfit.surveys.cells import QuestionColumn
from adfit.surveys.columns import get_count_column, get_scale_column
from adfit.surveys.merge import merge_rates_into_ads
from adfit.surveys.missing import CodeList, DeclaredCodes
from adfit.surveys.respondents import read_weights
from adfit.surveys.scores import describe_scale, read_scores
from adfit.surveys.segments import SegmentMasks, build_segment_masks


def compute_rates(
    answers: TableSource,
    questions: Mapping[str, str | Sequence[str]] | None = None,
    *,
    mean: str | Sequence[str] = (),
    wide: str | None = None,
    by: str | Sequence[str] = (),
    multiple: str | Sequence[str] = (),
    weight: str | None = None,
    missing: CodeList = (),
    valid: CodeList = (),
    ads: TableSource | None = None,
    output_directory: Path | None = None,
    options: ReadOptions | None = None,
    progress: Progress = SILENT,
) -> pd.DataFrame:
    """Return the table that `adfit.survey` documents, without writing a file.

    Relative clip paths in `ads` are rewritten relative to `output_directory`, if it is set.
    """
    if not questions and not mean:
        raise TableError("specify at least one column with --question or --mean.")
    options = options or ReadOptions()
    ads_table = None if ads is None else read_ads(ads, None, replace(options, encoding=None))
    columns = SurveyColumns(questions or {}, mean, multiple, by, weight, wide)
    table = read_answers(answers, columns, options, None if ads_table is None else ads_table.ids, progress)
    codes = DeclaredCodes(table.sheet, missing, valid)
    weights = _read_optional_weights(table.sheet, weight, codes, progress)
    segment_masks = build_segment_masks(table.sheet, table.segment_headers, codes, progress)
    rates = _aggregate_answers(table, codes, segment_masks, weights, progress)
    if ads_table is None:
        return rates
    rate_names = [question.result_name for question in table.questions]
    return merge_rates_into_ads(rates, rate_names, ads_table, output_directory, progress)


def _aggregate_answers(
    table: AnswerTable, codes: DeclaredCodes, segment_masks: SegmentMasks, weights: np.ndarray, progress: Progress
) -> pd.DataFrame:
    sheet = table.sheet
    row_indices_by_suffix = {"": np.arange(len(sheet))}
    for segment_name, segment_mask in segment_masks.items():
        row_indices_by_suffix[f"@{segment_name}"] = np.flatnonzero(segment_mask)
    names = [sheet.require_column(question.header) for question in table.questions]

    output_columns: dict[str, np.ndarray | str] = {"id": table.ad_ids}
    for question, name in zip(table.questions, names):
        is_multiple_choice = name in table.multiple_choice_columns
        column = QuestionColumn(name, codes.get_column_codes(name), is_multiple_choice, len(set(names)) == 1)
        if question.positive_answers is None:
            values = read_scores(sheet, column, question.result_name, progress)
        else:
            values = match_answers(sheet, column, question.result_name, question.positive_answers, progress)
        for suffix, (means, sizes) in _aggregate_segments(table, values, weights, row_indices_by_suffix).items():
            output_columns[question.result_name + suffix] = means
            output_columns[get_count_column(question.result_name + suffix)] = sizes
        if question.positive_answers is None and not sheet.validation_errors:
            output_columns[get_scale_column(question.result_name)] = describe_scale(values)
    sheet.raise_if_invalid()
    return pd.DataFrame(output_columns)


def _aggregate_segments(
    table: AnswerTable, values: np.ndarray, weights: np.ndarray, row_indices_by_suffix: Mapping[str, np.ndarray]
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return the means and sample sizes of each segment. `values` is NaN for a row without an answer."""
    answer_weights = weights * ~np.isnan(values)
    values = np.nan_to_num(values)
    return {
        suffix: _compute_weighted_means(table.ad_indices[rows], answer_weights[rows], values[rows], len(table.ad_ids))
        for suffix, rows in row_indices_by_suffix.items()
    }


def _read_optional_weights(sheet: Sheet, header: str | None, codes: DeclaredCodes, progress: Progress) -> np.ndarray:
    if header is None:
        return np.ones(len(sheet))
    column = sheet.require_column(header)
    return read_weights(sheet, column, codes.get_column_codes(column), progress)


def _compute_weighted_means(
    ad_indices: np.ndarray, weights: np.ndarray, values: np.ndarray, ad_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each ad's mean and Kish's effective sample size, which are NaN and 0 for an ad without answers."""
    weight_sums = np.bincount(ad_indices, weights, ad_count)
    value_sums = np.bincount(ad_indices, weights * values, ad_count)
    squared_weight_sums = np.bincount(ad_indices, weights**2, ad_count)
    with np.errstate(invalid="ignore"):
        means = value_sums / weight_sums
        sample_sizes = np.nan_to_num(weight_sums**2 / squared_weight_sums)
    return means, sample_sizes.round(decimals=1)
