"""Assignment of survey rows to audience segments."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from adfeat.errors import TableError, format_list
from adfeat.progress import Progress
from adfeat.table.sheet import Sheet
from adfeat.table.text import normalize_column_name, normalize_text
from adfit.surveys.missing import DeclaredCodes
from adfit.surveys.respondents import clear_missing_attributes

_MAX_SEGMENTS_PER_COLUMN = 100
_SEX_COLUMNS = ("sex", "gender", "性別")
_AGE_COLUMNS = ("age", "年齢")
_SEX_CODES = {
    **dict.fromkeys(["m", "male", "man", "men", "男", "男性"], "M"),
    **dict.fromkeys(["f", "female", "woman", "women", "w", "女", "女性"], "F"),
}
_AGE_BANDS = ((13, 19), (20, 34), (35, 49), (50, 59))  # inclusive, in years
_MIN_BAND_AGE = _AGE_BANDS[0][0]
_MAX_BAND_AGE = _AGE_BANDS[-1][1]
_MAX_PLAUSIBLE_AGE = 120  # A larger value is probably a birth year.
_DECADE_YEARS = 10
_LOWER_BOUND = re.compile(r"\+|>|≥|以上|over|older")
_UPPER_BOUND = re.compile("under|below|less|younger|<|≤|未満|以下")
_INCLUSIVE_BOUND = re.compile(r"(or|and) \w+|<=|≤|以下")
_DECADE = re.compile(r"\d(代|s\b)")  # 20代 or 20s

SegmentMasks = dict[str, np.ndarray]  # segment name -> row mask


def build_segment_masks(sheet: Sheet, headers: Sequence[str], codes: DeclaredCodes, progress: Progress) -> SegmentMasks:
    """Return one segment per value of each column. A sex column and an age column together give the paper's eleven."""
    columns = [sheet.require_column(header) for header in headers]
    sex_column = next((column for column in columns if column in _SEX_COLUMNS), None)
    age_column = next((column for column in columns if column in _AGE_COLUMNS), None)
    for column in columns:
        sheet = clear_missing_attributes(sheet, column, codes.get_column_codes(column), column == age_column, progress)
    masks_by_column = {}
    if sex_column and age_column:
        masks_by_column[""] = _build_demographic_masks(sheet, sex_column, age_column, progress)
        columns = [column for column in columns if column not in (sex_column, age_column)]
    for column in columns:
        masks_by_column[column] = _build_category_masks(sheet, column)
    return _merge_segments(masks_by_column)


def _merge_segments(masks_by_column: dict[str, SegmentMasks]) -> SegmentMasks:
    """Prefix a segment name with "column=" if it is not unique, such as "Yes" in two columns."""
    name_counts = Counter[str]()
    for masks in masks_by_column.values():
        name_counts.update(map(normalize_column_name, masks))
    merged_masks = {}
    for column, masks in masks_by_column.items():
        for name, mask in masks.items():
            is_unique = name_counts[normalize_column_name(name)] == 1
            merged_masks[name if is_unique else f"{column}={name}"] = mask
    return merged_masks


def _build_category_masks(sheet: Sheet, column: str) -> SegmentMasks:
    """Name each segment by its integer code, or by the most frequent spelling of its category."""
    codes, categories = pd.factorize(sheet.parse_categories(column), sort=True)
    if len(categories) > _MAX_SEGMENTS_PER_COLUMN:
        raise TableError(
            f'--by: "{column}" has {len(categories):,} values, above the limit of {_MAX_SEGMENTS_PER_COLUMN} segments.'
        )
    spellings = pd.Series(sheet.get_labels(column)).groupby(codes).agg(lambda cells: cells.value_counts().index[0])
    masks = {}
    for code, category in enumerate(categories):
        if category:
            name = category if category.isdigit() else spellings[code]
            masks[name] = codes == code
    return masks


def _build_demographic_masks(sheet: Sheet, sex_column: str, age_column: str, progress: Progress) -> SegmentMasks:
    """Return the paper's eleven audiences: each sex by age band, each sex, and all respondents."""
    sex_masks = _build_sex_masks(sheet, sex_column, progress)
    age_band_masks = _build_age_band_masks(sheet, age_column)
    masks = {}
    for sex, sex_mask in sex_masks.items():
        for age_band, age_band_mask in age_band_masks.items():
            masks[sex + age_band] = sex_mask & age_band_mask
    return {**masks, **sex_masks, "all": np.ones(len(sheet), bool)}


def _build_sex_masks(sheet: Sheet, column: str, progress: Progress) -> SegmentMasks:
    codes, categories = pd.factorize(sheet.parse_categories(column))
    sexes = np.array([_SEX_CODES.get(category, "") for category in categories])[codes]
    if unrecognized_values := [category for category in categories if category and category not in _SEX_CODES]:
        value_list = format_list(unrecognized_values)
        if (sexes == "").all():
            raise TableError(
                f'{sheet.name}, column "{column}": the values {value_list} do not identify a sex. Use M and F.'
            )
        progress.note(f'In "{column}", these are counted only in "all": {value_list}.')
    return {"M": sexes == "M", "F": sexes == "F"}


def _build_age_band_masks(sheet: Sheet, column: str) -> SegmentMasks:
    """Accept ages, and age ranges that lie within one band or outside all bands."""
    codes, categories = pd.factorize(sheet.parse_categories(column))
    min_ages, max_ages = np.array([_parse_age_range(category) for category in categories])[codes].T
    masks = {f"{low}-{high}": (min_ages >= low) & (max_ages < high + 1) for low, high in _AGE_BANDS}
    outside_mask = (max_ages < _MIN_BAND_AGE) | (min_ages > _MAX_BAND_AGE) | np.isnan(min_ages)
    birth_year_mask = min_ages > _MAX_PLAUSIBLE_AGE
    valid_mask = np.any([outside_mask & ~birth_year_mask, *masks.values()], axis=0)
    message = f"is not an age within one of {format_list(masks)}. Correct it, or list a code for no answer in --missing"
    sheet.add_cell_errors(column, ~valid_mask, message)
    return masks


def _parse_age_range(cell: str) -> tuple[float, float]:
    """Return the inclusive (minimum, maximum) age, or NaN for both if `cell` contains no number.

    "Under 20" and "10s" start at the minimum age of the first band, so that they lie within it.
    """
    ages = [float(number) for number in re.findall(r"\d+(?:\.\d+)?", cell)]
    if not ages:
        return np.nan, np.nan
    first_age = ages[0]
    if _LOWER_BOUND.search(normalize_text(cell)):
        return first_age, np.inf
    if _UPPER_BOUND.search(cell):
        max_age = first_age if _INCLUSIVE_BOUND.search(cell) else first_age - 1
        return min(max_age, _MIN_BAND_AGE), max_age
    if _DECADE.search(cell):
        min_age = _MIN_BAND_AGE if first_age == _DECADE_YEARS else first_age
        return min_age, first_age + _DECADE_YEARS - 1
    return min(ages), max(ages)
