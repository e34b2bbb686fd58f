"""The functions and the pandas methods that a --where expression can call. No other name can be called."""

import inspect
import operator
import re
import unicodedata
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from adfeat.errors import format_list
from adfit.data.filter_comparison import compare_operands
from adfit.data.filter_operands import Column, FilterError, Operand, convert_to_numbers, describe_operand

_FUNCTIONS = {name: getattr(np, name) for name in ("abs", "sqrt", "exp", "log", "log10", "log1p", "floor", "ceil")}
_DATE_FIELDS = ("year", "quarter", "month", "day", "dayofweek", "weekday", "dayofyear")
_STATISTICS = ("min", "max", "mean", "median", "std", "sum")


def call_function(name: str, argument: Operand) -> Operand:
    if name not in _FUNCTIONS:
        raise FilterError(f"{name}() is not supported. The functions are {', '.join(_FUNCTIONS)}.")
    return _FUNCTIONS[name](convert_to_numbers(argument))


def get_date_field(receiver: Operand, field: str) -> np.ndarray:
    if field not in _DATE_FIELDS:
        raise FilterError(f".dt.{field} is not supported. The fields are {', '.join(_DATE_FIELDS)}.")
    column = _require_column(receiver)
    if field != "year" and column.has_only_years:
        raise FilterError(f'"{column.name}" holds only years, so it has no .dt.{field}.')
    return getattr(pd.DatetimeIndex(column.dates), field).to_numpy(float)


def call_method(receiver: Operand, name: str, arguments: list[Operand], keywords: dict[str, Operand]) -> Operand:
    if name not in _METHODS:
        raise FilterError(f".{name}() is not supported. The methods are {format_list(_METHODS, len(_METHODS))}.")
    try:
        inspect.signature(_METHODS[name]).bind(receiver, *arguments, **keywords)
    except TypeError as error:
        raise FilterError(f".{name}(): {error}.") from error
    return _METHODS[name](receiver, *arguments, **keywords)


def _require_column(operand: Operand) -> Column:
    if not isinstance(operand, Column):
        raise FilterError(f"{describe_operand(operand)} is not a column.")
    return operand


def _require_string(operand: Operand) -> str:
    if not isinstance(operand, str):
        raise FilterError(f"{describe_operand(operand)} is not text in quotation marks.")
    return operand


def _convert_to_scalar(operand: Operand) -> float:
    number = convert_to_numbers(operand)
    if isinstance(number, np.ndarray) or not np.isfinite(number):
        raise FilterError(f"{describe_operand(operand)} is not a single number.")
    return float(number)


def _convert_to_series(operand: Operand) -> pd.Series:
    return pd.Series(convert_to_numbers(operand if isinstance(operand, np.ndarray) else _require_column(operand)))


def _find_blanks(receiver: Operand) -> np.ndarray:
    return np.isnan(receiver) if isinstance(receiver, np.ndarray) else _require_column(receiver).blank_mask


def _find_between(receiver: Operand, left: Operand, right: Operand, inclusive: Operand = "both") -> np.ndarray:
    if _require_string(inclusive) not in ("both", "left", "right", "neither"):
        raise FilterError(f'inclusive is "{inclusive}", and must be both, left, right or neither.')
    lower_comparison = operator.ge if inclusive in ("both", "left") else operator.gt
    upper_comparison = operator.le if inclusive in ("both", "right") else operator.lt
    return compare_operands(receiver, lower_comparison, left) & compare_operands(receiver, upper_comparison, right)


def _compute_statistic(name: str, receiver: Operand) -> float:
    return _convert_to_series(receiver).agg(name)


def _compute_quantile(receiver: Operand, q: Operand = 0.5) -> float:
    if not 0 <= _convert_to_scalar(q) <= 1:
        raise FilterError(f"the quantile {q} is not between 0 and 1.")
    return _convert_to_series(receiver).quantile(_convert_to_scalar(q))


def _round_numbers(receiver: Operand, decimals: Operand = 0) -> np.ndarray:
    return _convert_to_series(receiver).round(int(_convert_to_scalar(decimals))).to_numpy()


def _fill_blanks(receiver: Operand, value: Operand) -> np.ndarray:
    return _convert_to_series(receiver).fillna(_convert_to_scalar(value)).to_numpy()


def _search_text(
    template: str, receiver: Operand, pat: Operand, *, case: Operand = False, na: Operand = False, regex: Operand = True
) -> np.ndarray:
    """Search for `template` with `pat` in its braces. The parameter names are those of pandas."""
    if _convert_to_scalar(case):
        raise FilterError("case=True is not supported, because text is compared regardless of case.")
    column = _require_column(receiver)
    pattern = _require_string(pat)
    is_regex = _convert_to_scalar(regex)
    pattern = unicodedata.normalize("NFKC", pattern) if is_regex else re.escape(column.normalize_path_or_text(pattern))
    try:
        # Case folding has replaced ß in the cells.
        compiled_pattern = re.compile(template.format(pattern.replace("ß", "ss")), re.IGNORECASE)
    except re.error as error:
        raise FilterError(f'"{pat}" is not a regular expression ({error}). Add regex=False.') from error
    mask = np.array([bool(compiled_pattern.search(text)) for text in column.texts], bool)
    return np.where(column.blank_mask, bool(_convert_to_scalar(na)), mask)


def _match_affix(template: str, receiver: Operand, pat: Operand, na: Operand = False) -> np.ndarray:
    affixes = pat if isinstance(pat, list) else [pat]
    return np.any([_search_text(template, receiver, affix, na=na, regex=False) for affix in affixes or [""]], axis=0)


_METHODS: dict[str, Callable[..., Operand]] = {
    **dict.fromkeys(["isna", "isnull"], _find_blanks),
    **dict.fromkeys(["notna", "notnull"], lambda receiver: ~_find_blanks(receiver)),
    "isin": lambda receiver, values: compare_operands(receiver, operator.eq, values),
    "between": _find_between,
    "abs": partial(call_function, "abs"),
    "round": _round_numbers,
    "fillna": _fill_blanks,
    **{name: partial(_compute_statistic, name) for name in _STATISTICS},
    "quantile": _compute_quantile,
    "str.contains": partial(_search_text, "{}"),
    "str.match": partial(_search_text, "^(?:{})"),
    "str.fullmatch": partial(_search_text, "^(?:{})$"),
    "str.startswith": partial(_match_affix, "^{}"),
    "str.endswith": partial(_match_affix, "{}$"),
    "str.len": lambda receiver: np.array(list(map(len, _require_column(receiver).texts)), float),
    **dict.fromkeys(["str.lower", "str.upper", "str.strip"], _require_column),  # Text is already normalized.
}
