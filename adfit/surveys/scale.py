"""Detection of numbers that lie too far outside a column's scale to be points on it."""

import re
from collections.abc import Collection, Mapping
from itertools import count

# 77, 88, 96 to 99, their longer forms such as 888 and 9998, and 66 or 666.
_LONG_MISSING_CODE = re.compile(r"9+[6-9]|8{2,}|7{2,}|6{2,}")
_SHORT_MISSING_CODES = (8, 9)
_SHORT_NEGATIVE_CODES = (-1, -2)
_LARGE_NEGATIVE_CODES = (-7, -8, -9)
_MAX_RATING = 10
_TYPICAL_MAX_RATING = 5
_MIN_OUTLIER_RATIO = 4  # A slider's few observed values may leave any smaller gap.
_MIN_DENSE_OUTLIER_RATIO = 2
_MAX_OUTLIER_VALUES = 3
_MAX_DETACHED_VALUES = 4
_SEVEN_POINTS = 7
_MIN_SCALE_POINTS = 3
_MIN_FREQUENT_COUNT = 5


def is_long_missing_code(number: int) -> bool:
    return bool(_LONG_MISSING_CODE.fullmatch(str(abs(number))))


def find_off_scale_codes(
    counts: Mapping[int, int], positive_codes: Collection[int] = (), label_count: int = 0, is_ordinal: bool = True
) -> set[int]:
    """Return the numbers that are probably missing-value codes.

    Args:
        counts: The number of cells that hold each integer.
        positive_codes: Integers that are known to be on the scale, even if no cell holds them.
        label_count: The number of distinct answers that have no code. The scale has at least that many points.
        is_ordinal: False for a list of options, in which unused codes are no evidence against 8 and 9.
    """
    numbers = {*counts, *positive_codes}
    outliers: set[int] = set()
    if is_ordinal:
        outliers = _find_rating_outliers(numbers, positive_codes) | _find_detached_codes(numbers, positive_codes)
    candidates = {
        number
        for number in numbers - outliers - set(positive_codes)
        if is_long_missing_code(number) or (is_ordinal and number in _SHORT_MISSING_CODES)
    }
    scale = {number for number in numbers - outliers - candidates if number >= 0}
    maximum = max(1, label_count, *scale)
    for number in sorted(candidate for candidate in candidates if candidate > 0):
        if number in _SHORT_MISSING_CODES:
            # A single unused point below a rare 9 may be chance, unless the top box ends there.
            is_gap_significant = counts[number] >= _MIN_FREQUENT_COUNT or maximum in positive_codes
            is_outlier = number - maximum > (1 if is_gap_significant else 2)
        else:
            is_dense = len(scale) > maximum / 2
            is_outlier = number > maximum * (_MIN_DENSE_OUTLIER_RATIO if is_dense else _MIN_OUTLIER_RATIO)
        if is_outlier:
            outliers.add(number)
        else:
            maximum = max(maximum, number)
    return outliers | _find_negative_codes(numbers, positive_codes, maximum)


def _find_rating_outliers(numbers: set[int], positive_codes: Collection[int]) -> set[int]:
    """Return the few values, such as 55 or 100, that are several times the maximum of a rating scale."""
    ratings = {number for number in numbers if 0 <= number <= _MAX_RATING}
    large_numbers = {number for number in numbers if number > _MAX_RATING}
    if len(ratings) < _MIN_SCALE_POINTS or len(large_numbers) > _MAX_OUTLIER_VALUES:
        return set()
    is_dense = len(ratings) > max(ratings) / 2
    is_far = all(number > max(*ratings, _TYPICAL_MAX_RATING) * _MIN_OUTLIER_RATIO for number in large_numbers)
    return large_numbers if is_dense and is_far and large_numbers.isdisjoint(positive_codes) else set()


def _find_detached_codes(numbers: set[int], positive_codes: Collection[int]) -> set[int]:
    """Return the few values that cannot extend the run of consecutive points around `positive_codes`."""
    if not positive_codes or min(positive_codes) < 0:
        return set()
    top_box = max(positive_codes)
    if (
        top_box == _SEVEN_POINTS
        and len(positive_codes) > 1
        and numbers - set(range(top_box + 1)) == set(_SHORT_MISSING_CODES)
    ):
        return set(_SHORT_MISSING_CODES)
    low = next(number for number in count(min(positive_codes), -1) if number - 1 not in numbers)
    high = next(number for number in count(top_box) if number + 1 not in numbers)
    others = {number for number in numbers if not low <= number <= high}
    if low not in (0, 1) or not low < high <= _MAX_RATING or len(others) > _MAX_DETACHED_VALUES:
        return set()
    is_one_sided = low == 1 and high >= _TYPICAL_MAX_RATING and not numbers >= set(range(1 - high, 0))
    ends_at_top_box = high == top_box >= _TYPICAL_MAX_RATING
    return {
        number
        for number in others
        if abs(number) >= _MIN_DENSE_OUTLIER_RATIO * _MAX_RATING
        or (number > high and ends_at_top_box)
        or (number < 0 and is_one_sided)
    }


def _find_negative_codes(numbers: set[int], positive_codes: Collection[int], maximum: int) -> set[int]:
    """Return the negative numbers that do not belong to a bipolar scale, such as -3 to 3, that ends at `maximum`."""
    candidates = {
        number
        for number in numbers - set(positive_codes)
        if number in _SHORT_NEGATIVE_CODES + _LARGE_NEGATIVE_CODES or (number < 0 and is_long_missing_code(number))
    }
    scale_magnitudes = [-number for number in numbers - candidates if number < 0]
    short_magnitude = max((-number for number in candidates if number in _SHORT_NEGATIVE_CODES), default=0)
    # If the midpoint 0 occurs, the negative end point may be unobserved.
    is_symmetric = short_magnitude > 0 and maximum <= short_magnitude + (0 in numbers)
    if not scale_magnitudes and not is_symmetric:
        return candidates
    max_magnitude = max([maximum, *scale_magnitudes]) * _MIN_DENSE_OUTLIER_RATIO
    return {number for number in candidates if -number > max_magnitude}
