"""Evaluation of a --where expression on an ads table. It is interpreted from its syntax tree, and never executed."""

import ast
import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from adfeat.errors import TableError, format_count, format_suggestion
from adfeat.progress import Progress
from adfeat.table.ads import AdsTable
from adfeat.table.text import normalize_column_name
from adfit.data.filter_comparison import compare_operands
from adfit.data.filter_methods import call_function, call_method, get_date_field
from adfit.data.filter_operands import Column, FilterError, Operand, convert_to_mask, convert_to_numbers

# String literals are matched so that the other tokens are not replaced inside them.
_PANDAS_TOKEN = re.compile(r"""  "(?:\\.|[^"\\])*"  |  '(?:\\.|[^'\\])*'  |  `[^`]+`  |  [&|\n]  """, re.VERBOSE)
_PYTHON_EQUIVALENTS = {"&": " and ", "|": " or ", "\n": " "}  # In pandas, & and | have the precedence of these.
_ARITHMETIC_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}
_COMPARISON_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_EXAMPLE = "An example: --where \"grp >= 10 and category != 'Food'\""


def evaluate_filter(table: AdsTable, where: str, progress: Progress, durations: np.ndarray | None = None) -> np.ndarray:
    """Return the row mask of the pandas-style expression `where`, which compares cells as the table reader parses them.

    `durations` holds each clip's duration, which the expression can refer to as `duration`.
    """
    try:
        tree, quoted_headers = _parse_expression(where)
        with np.errstate(all="ignore"):
            row_mask = convert_to_mask(_Interpreter(table, quoted_headers, durations, progress).evaluate_node(tree))
    except FilterError as error:
        table.raise_if_invalid()  # An invalid cell may be the cause.
        raise TableError(f'--where "{where}": {error}') from error
    except RecursionError as error:
        raise TableError("--where: the expression is nested too deeply. List many values with in [...].") from error
    table.raise_if_invalid()
    progress.note(f"--where keeps {row_mask.sum():,} of {format_count(len(table), 'ad')}.")
    return row_mask


def _parse_expression(where: str) -> tuple[ast.expr, dict[str, str]]:
    """Return the syntax tree, and the header that each placeholder for a name in backticks stands for."""
    quoted_headers: dict[str, str] = {}

    def replace_token(match: re.Match[str]) -> str:
        if not match[0].startswith("`"):
            return _PYTHON_EQUIVALENTS.get(match[0], match[0])
        placeholder = f"__column_{len(quoted_headers)}"
        quoted_headers[placeholder] = match[0].strip("`")
        return f" {placeholder} "

    try:
        return ast.parse(_PANDAS_TOKEN.sub(replace_token, where).strip(), mode="eval").body, quoted_headers
    except (SyntaxError, ValueError) as error:
        raise FilterError(
            "invalid syntax. Use == for equality, quotation marks around text, dates, percentages and codes such as "
            f"'01', and backticks around a header with spaces or symbols. {_EXAMPLE}"
        ) from error


class _Interpreter:
    def __init__(
        self, table: AdsTable, quoted_headers: dict[str, str], durations: np.ndarray | None, progress: Progress
    ) -> None:
        self._table = table
        self._quoted_headers = quoted_headers
        self._durations = durations
        self._progress = progress
        self._columns: dict[str, Column] = {}

    def evaluate_node(self, node: ast.expr) -> Operand:
        match node:
            case ast.Constant(value=str() | int() | float() as value):
                return value
            case ast.Name(id=name):
                return self._resolve_name(self._quoted_headers.get(name, name))
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                return list(map(self.evaluate_node, items))
            case ast.BoolOp(op=boolean_operator, values=operands):
                masks = [convert_to_mask(self.evaluate_node(operand)) for operand in operands]
                return np.all(masks, axis=0) if isinstance(boolean_operator, ast.And) else np.any(masks, axis=0)
            case ast.UnaryOp(op=ast.Not() | ast.Invert(), operand=operand):
                return ~convert_to_mask(self.evaluate_node(operand))
            case ast.UnaryOp(op=sign, operand=operand):
                numbers = self._evaluate_numbers(operand)
                return -numbers if isinstance(sign, ast.USub) else numbers
            case ast.BinOp(left=left, op=arithmetic, right=right) if type(arithmetic) in _ARITHMETIC_OPERATORS:
                return _ARITHMETIC_OPERATORS[type(arithmetic)](*map(self._evaluate_numbers, (left, right)))
            case ast.Compare():
                return self._evaluate_comparison(node)
            case ast.Attribute(value=ast.Attribute(value=receiver, attr="dt"), attr=field):
                return get_date_field(self.evaluate_node(receiver), field)
            case ast.Call():
                return self._evaluate_call(node)
        raise self._build_unsupported_error(node)

    def _evaluate_numbers(self, node: ast.expr) -> np.ndarray | np.float64:
        return convert_to_numbers(self.evaluate_node(node))

    def _resolve_name(self, header: str) -> Operand:
        if normalize_column_name(header) == "duration" and self._durations is not None:
            return self._durations.astype(float)
        if header not in self._table:
            suggestion = format_suggestion(normalize_column_name(header), self._table.cells.columns)
            raise FilterError(f'{self._table.name} has no column "{header}". Text needs quotation marks. {suggestion}')
        name = self._table.require_column(header)
        return self._columns.setdefault(name, Column(self._table, name, self._progress))

    def _evaluate_comparison(self, node: ast.Compare) -> np.ndarray:
        operands = list(map(self.evaluate_node, [node.left, *node.comparators]))
        masks = []
        for left, comparison, right in zip(operands, node.ops, operands[1:]):
            if isinstance(comparison, ast.Is | ast.IsNot):
                raise self._build_unsupported_error(node)
            if isinstance(comparison, ast.In | ast.NotIn) and _is_substring_test(left, right):
                raise FilterError("in needs a list on its right. To search in text, write COLUMN.str.contains('word').")
            # As in pandas, `in` is equality with any item of a list, and != is the complement of ==.
            mask = compare_operands(left, _COMPARISON_OPERATORS.get(type(comparison), operator.eq), right)
            masks.append(~mask if isinstance(comparison, ast.NotEq | ast.NotIn) else mask)
        return np.all(masks, axis=0)

    def _evaluate_call(self, node: ast.Call) -> Operand:
        arguments = list(map(self.evaluate_node, node.args))
        keywords = {keyword.arg or "": self.evaluate_node(keyword.value) for keyword in node.keywords}
        match node.func:
            case ast.Name(id=name) if len(arguments) == 1 and not keywords:
                return call_function(name, arguments[0])
            case ast.Attribute(value=ast.Attribute(value=receiver, attr="str"), attr=name):
                return call_method(self.evaluate_node(receiver), f"str.{name}", arguments, keywords)
            case ast.Attribute(value=receiver, attr=name):
                return call_method(self.evaluate_node(receiver), name, arguments, keywords)
        raise self._build_unsupported_error(node)

    def _build_unsupported_error(self, node: ast.expr) -> FilterError:
        source = re.sub(r"\w+", lambda match: self._quoted_headers.get(match[0], match[0]), ast.unparse(node))
        return FilterError(f"{source} is not supported. To select blank cells, write COLUMN.isna(). {_EXAMPLE}")


def _is_substring_test(left: Operand, right: Operand) -> bool:
    return isinstance(right, Column) and (isinstance(left, Column) or right.kind == "text")
