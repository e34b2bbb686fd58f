"""Options whose text contains a separator, such as "Warm, friendly" in the cell "Funny, Warm, friendly".

The column as a whole shows which commas lie within an option: "friendly" never starts a cell, nor does "Warm" end one.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

from adfit.surveys.choices import INTEGER, normalize_choice, parse_choices, split_at_commas, split_choices

_SEPARATORS = ("\n", ";", "|", ",", ", ", "、")  # in order of preference as the separator between options
_COMMAS = (",", ", ", "、")
_SEPARATOR = re.compile(r"(\n|[;|、]|, ?)")
_LETTER = re.compile(r"[^\d\W]")
_THOUSANDS_GROUP = re.compile(r"\d{3}\b")
_PART_SEPARATOR = ", "  # in the canonical form of an option


class _Joint(NamedTuple):
    """Two adjacent parts of a cell, in their original case."""

    left: str
    separator: str  # "" within a number or parentheses
    right: str


class _SplitCell(NamedTuple):
    first_part: str
    joints: list[_Joint]


class ColumnOptions:
    """The options that the distinct cells of one column list."""

    def __init__(self, cells: Sequence[str], is_multiple_choice: bool) -> None:
        self._cells = cells
        self._is_multiple_choice = is_multiple_choice
        split_cells = {cell: _split_cell(cell) for cell in cells if _LETTER.search(cell)}
        inner_joints = _find_inner_joints(split_cells.values())
        self._options_by_cell = {cell: _group_parts(parts, inner_joints) for cell, parts in split_cells.items()}
        self._options = set().union(*self._options_by_cell.values())

    def parse_answer_list(self, answers: str | Sequence[str]) -> set[str]:
        """Return the canonical answers. A string is split at commas, except inside an option of the column."""
        if not isinstance(answers, str):
            return {_format_answer(str(answer)) for answer in answers}
        known_options = self._options | self._get_single_choice_options()
        items = split_at_commas(answers, lambda item: _is_single_option(item, known_options))
        return set(map(_format_answer, items)) - {""}

    def list_choices(self, named_answers: Collection[str]) -> list[set[str]]:
        """Return the values that match each cell. A part of an option matches, unless it is an option of its own."""
        unrecognized_answers = [
            answer for answer in named_answers if _PART_SEPARATOR in answer and answer not in self._options
        ]
        choices_by_cell = []
        for cell in self._cells:
            choices = parse_choices(cell, self._is_multiple_choice)
            if options := self._options_by_cell.get(cell):
                other_options = {choice for choice in choices & self._options if not INTEGER.fullmatch(choice)}
                choices = (choices - other_options) | options
                choices.update(answer for answer in unrecognized_answers if _contains_parts(cell, answer))
            choices_by_cell.append(choices)
        return choices_by_cell

    def _get_single_choice_options(self) -> set[str]:
        """Return the whole cells, except those that list options which also occur alone."""
        if self._is_multiple_choice:
            return set()
        answers = set(map(_format_answer, self._options_by_cell))
        return {answer for answer in answers if not answers.issuperset(answer.split(_PART_SEPARATOR))}


def _is_single_option(text: str, known_options: Collection[str]) -> bool:
    """An option that nobody selected, such as "Yes, on TV", is recognized by its case."""
    if _format_answer(text) in known_options:
        return True
    parts = [part.strip() for part in text.split(",")]
    is_sentence = parts[0][:1].isupper() and all(part[:1].islower() for part in parts[1:])
    spans = (_join_parts(parts[start:stop]) for start, stop in combinations(range(len(parts) + 1), 2))
    return is_sentence and not any(span in known_options for span in spans)


def _group_parts(cell: _SplitCell, inner_joints: Collection[_Joint]) -> set[str]:
    """Return the canonical options that `cell` lists."""
    options = [[cell.first_part]]
    for joint in cell.joints:
        if joint in inner_joints:
            options[-1].append(joint.right)
        else:
            options.append([joint.right])
    return set(map(_join_parts, options)) - {""}


def _find_inner_joints(cells: Collection[_SplitCell]) -> set[_Joint]:
    """Return the joints within options: continuations, and those between parts that never end or start an option."""
    joints = {joint for cell in cells for joint in cell.joints}
    separators = {joint.separator for joint in joints}
    main_separator = next((separator for separator in _SEPARATORS if separator in separators), "")
    first_parts = {cell.first_part for cell in cells}
    continuations = _find_continuations(joints, first_parts, main_separator)
    last_parts = {cell.joints[-1].right if cell.joints else cell.first_part for cell in cells}
    undecided = {joint for joint in joints - continuations if joint.separator in _COMMAS}
    outer_joints = joints - continuations - undecided
    while True:
        first_parts.update(joint.right for joint in outer_joints)
        last_parts.update(joint.left for joint in outer_joints)
        outer_joints = {joint for joint in undecided if joint.left in last_parts or joint.right in first_parts}
        if not outer_joints:
            return continuations | undecided
        undecided -= outer_joints


def _find_continuations(joints: set[_Joint], first_parts: set[str], main_separator: str) -> set[_Joint]:
    """Return the joints that a secondary separator, or lower case among capitalized options, shows to be inner."""
    is_capitalized = not any(part[:1].islower() for part in first_parts)
    if len({joint.separator for joint in joints} - {""}) > 1:
        main_parts = {joint.right for joint in joints if joint.separator == main_separator}
        first_parts = first_parts | {part for part in main_parts if not (is_capitalized and part[:1].islower())}
    normalized_first_parts = set(map(normalize_choice, first_parts))
    left_part_counts = Counter(right for _, right in {(joint.left, joint.right) for joint in joints})

    def is_continuation(joint: _Joint) -> bool:
        # In lists typed by hand, an option in lower case follows various others.
        is_retyped = left_part_counts[joint.right] > 1 and normalize_choice(joint.right) in normalized_first_parts
        is_lower_case = is_capitalized and joint.separator in _COMMAS and joint.right[:1].islower()
        is_option = joint.right in first_parts or is_retyped
        return not is_option and (is_lower_case or joint.separator != main_separator)

    return {joint for joint in joints if not joint.separator or is_continuation(joint)}


def _split_cell(cell: str) -> _SplitCell:
    tokens = _SEPARATOR.split(unicodedata.normalize("NFKC", cell))
    parts = [part.strip() for part in tokens[::2]]
    joints = []
    depth = 0
    for previous_part, separator, part in zip(parts, tokens[1::2], parts[1:]):
        depth = max(0, depth + previous_part.count("(") - previous_part.count(")"))
        is_within_number = separator == "," and previous_part[-1:].isdigit() and _THOUSANDS_GROUP.match(part)
        joints.append(_Joint(previous_part, "" if depth or is_within_number else separator, part))
    return _SplitCell(parts[0], joints)


def _join_parts(parts: Iterable[str]) -> str:
    return _PART_SEPARATOR.join(filter(None, map(normalize_choice, parts)))


def _format_answer(answer: str) -> str:
    """Return a form that does not depend on the separators within `answer`."""
    return _PART_SEPARATOR.join(split_choices(answer)) if _LETTER.search(answer) else normalize_choice(answer)


def _contains_parts(cell: str, answer: str) -> bool:
    return f", {answer}, " in f", {_format_answer(cell)}, "
