"""Joining the columns of a checkbox question, one per option, into one multiple-choice column."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from adfeat.table.header import Header

_UNSELECTED_CELLS = ("", "0")


def add_checkbox_columns(header: Header, cells: pd.DataFrame) -> tuple[Header, pd.DataFrame]:
    """Append a column of the selected options, one per line, for each checkbox question. `cells` is by column index."""
    checkbox_groups = [group for group in header.question_groups if _is_checkbox_question(group[1], cells)]
    if not checkbox_groups:
        return header, cells
    columns = {
        index: _join_selected_options(options, cells)
        for index, (_, options) in enumerate(checkbox_groups, start=len(header.names))
    }
    names = [*header.names, *(question for question, _ in checkbox_groups)]
    return replace(header, names=names), pd.concat([cells, pd.DataFrame(columns, cells.index, dtype=object)], axis=1)


def _is_checkbox_question(options: Mapping[int, str], cells: pd.DataFrame) -> bool:
    """An option's column has one value where it is selected, whereas a matrix row has different answers.

    The last column may be the free text of "Other".
    """
    *option_indices, _ = options
    return all(len(set(cells[index].unique()).difference(_UNSELECTED_CELLS)) <= 1 for index in option_indices)


def _join_selected_options(options: Mapping[int, str], cells: pd.DataFrame) -> np.ndarray:
    joined_cells = np.full(len(cells), "", object)
    for index, option in options.items():
        joined_cells[~cells[index].isin(_UNSELECTED_CELLS).to_numpy()] += f"\n{option}"
    codes, unique_cells = pd.factorize(joined_cells)
    return np.array([cell.lstrip() for cell in unique_cells], object)[codes]
