import numpy as np
import pytest

from adfit.data.columns import ColumnEncoder, parse_column
from tests.data.helpers import build_table

ROW_INDICES = np.arange(28)
GRP_VALUES = 10.0 * ROW_INDICES


@pytest.fixture
def encoders():
    """The encoders of the paper's four metadata columns, with the categories coded as digits."""
    columns = {"grp": GRP_VALUES, "category": ROW_INDICES % 14, "series": ROW_INDICES % 4, "pattern": ROW_INDICES % 7}
    table = build_table(**columns)
    return {
        name: ColumnEncoder.from_values(name, "metadata", parse_column(table, name), has_log_target=False)
        for name in columns
    }


def test_paper_metadata_has_26_dimensions_even_when_coded_as_digits(encoders):
    widths = {name: len(encoder.mean) for name, encoder in encoders.items()}
    assert widths == {"grp": 1, "category": 14, "series": 4, "pattern": 7}


def test_grp_is_standardized_on_a_log_scale(encoders):
    log_grp = np.log1p(GRP_VALUES)
    expected = (log_grp - log_grp.mean()) / log_grp.std()
    np.testing.assert_allclose(encoders["grp"].encode_values(GRP_VALUES)[:, 0], expected, atol=1e-6)


def test_unseen_and_blank_categories_are_encoded_as_zeros(encoders):
    encoded = encoders["category"].encode_values(np.array(["unseen", "", "3"], object))
    assert encoded.any(axis=1).tolist() == [False, False, True]
