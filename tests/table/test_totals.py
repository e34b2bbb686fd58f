"""Rows of totals in ad platforms' reports."""

import pytest

from tests.table.helpers import read_csv_text

HEADER = "id,Campaign,Currency,Impr.,View rate\n"
ADS = 'a,Spring,USD,"12,000",31.50%\nb,Spring,USD,"8,000",22.00%\n'


@pytest.mark.parametrize(
    ("top", "end"),
    [
        ("", 'Total: Filtered ads, --,USD,"20,000",27%\nTotal: Account, --,USD,"55,000",25%\n'),
        ('Total: Account,,,"55,000",25%\nTotal: Campaign,Spring,,"20,000",27%\n', ""),
        (',Multiple,USD,"20,000",27%\n', ""),
        ('Total,,,"20,001",27%\n', ""),
        ("", 'Total of 2 results,-,-,"20,000",27%\n'),
        ("", 'Total: Performance Max,--,USD,"7,000",27%\n'),
        ("", '合計：アカウント,--,JPY,"55,000",27%\n'),
        ("", 'Total,-,-,"20,000",27%\n\n©2024 Ad Platform. All rights reserved.\n'),
    ],
)
def test_totals_rows_are_dropped(top, end):
    table = read_csv_text(HEADER + top + ADS + end)
    assert table.ids == ["a", "b"]
    assert table.validation_errors == []


def test_totals_label_may_be_in_another_first_column():
    assert read_csv_text("Status,id,Impr.\nEnabled,a,5\nTotal: Account, --,9\nTotal: Other things,,4\n").ids == ["a"]


def test_totals_row_is_dropped_from_table_without_id_column():
    assert read_csv_text("video,Impr.\na.mp4,5\nTotal: Account,9\n").ids == ["a"]


@pytest.mark.parametrize(
    ("text", "expected_count"),
    [
        (f'{HEADER}{ADS}Total: the new range,Spring,USD,"20,000",27%\n', 3),
        (f'{HEADER}Total: the new range,Spring,USD,"9,000",27%\n{ADS}', 3),
        (f'{HEADER}Total,Spring,USD,"9,000",27%\n{ADS}', 3),
        ("id,video\na,a.mp4\nTotal: Account,b.mp4\n", 2),
        ("id,grp\na,1\nb,2\nTotal: the new range,7\n", 3),
        ("id,buy\na,1\na,2\nTotal: the new range,3\n", 3),
        ("id,grp\n,7\na,1\nb,2\n", 3),
    ],
)
def test_ad_that_resembles_totals_is_kept(text, expected_count):
    assert len(read_csv_text(text)) == expected_count
