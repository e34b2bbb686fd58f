"""Leaving out the previews and generated test responses of a Qualtrics survey."""

import numpy as np

from adfeat.errors import TableError, format_count
from adfeat.progress import Progress
from adfeat.table.sheet import Sheet

_TEST_CHANNELS = {"preview", "test"}
_TEST_STATUS_LABELS = {"survey preview", "survey test", "survey preview spam", "offline survey preview"}
_TEST_STATUS_CODES = {"1", "2", "9", "17"}
# Any of these shows that `status` holds Qualtrics' codes. In another table, 1 may mean a complete response.
_QUALTRICS_HEADERS = ("distributionchannel", "response type", "responseset")


def drop_preview_responses(sheet: Sheet, progress: Progress) -> Sheet:
    """Return `sheet` without the rows that its `Status` or `DistributionChannel` marks as a preview or a test."""
    is_qualtrics = any(header in sheet for header in _QUALTRICS_HEADERS)
    if not is_qualtrics and "responseid" not in sheet:
        return sheet
    statuses = _TEST_STATUS_LABELS | _TEST_STATUS_CODES if is_qualtrics else _TEST_STATUS_LABELS
    preview_mask = np.zeros(len(sheet), bool)
    for header, values in (("status", statuses), ("distributionchannel", _TEST_CHANNELS)):
        if sheet.has_unique_column(header):
            preview_mask |= np.isin(sheet.map_unique_values(header, str.lower), list(values))
    if not preview_mask.any():
        return sheet
    if preview_mask.all():
        raise TableError(
            f"{sheet.name} has only previews and test responses. "
            "To count them, delete the columns Status and DistributionChannel."
        )
    progress.note(f"Left out, as previews or tests: {format_count(int(preview_mask.sum()), 'response')}.")
    return sheet.take(~preview_mask)
