import numpy as np
import pytest

from adfeat.errors import TableError
from adfit.data.labels import read_labels
from adfit.data.scale_selection import infer_scale
from tests.data.helpers import build_table

UNIFORM_VALUES = np.linspace(0, 1, 200)
SKEWED_VALUES = np.random.default_rng(0).lognormal(size=200)


@pytest.mark.parametrize(
    ("header", "labels", "has_counts", "expected"),
    [
        ("recall", UNIFORM_VALUES, False, "rate"),
        ("recall", 20 + 40 * UNIFORM_VALUES, True, "percent"),
        ("recall (%)", 20 + 40 * UNIFORM_VALUES, False, "percent"),
        ("recall", (70 + 35 * UNIFORM_VALUES).clip(max=100), False, "percent"),
        ("recall", 3 + 95 * UNIFORM_VALUES, False, "percent"),
        ("index", 70 + 28 * UNIFORM_VALUES, False, "non-negative"),
        ("index", 70 + 60 * UNIFORM_VALUES, True, "non-negative"),
        ("liking", 1.6 + 5 * UNIFORM_VALUES, False, "1..7"),
        ("liking", 1.6 + 5 * UNIFORM_VALUES, True, "1..7"),
        ("stars", 3 + 1.9 * UNIFORM_VALUES, False, "1..5"),
        ("stars", (1 + 4 * UNIFORM_VALUES).round(), False, "1..5"),
        ("log_views", 5.1 + 2.6 * UNIFORM_VALUES, False, "non-negative"),
        ("complaints", np.r_[np.resize([1, 2, 3, 4, 5, 6], 199), 7.0], False, "non-negative"),
        ("views", (1000 * SKEWED_VALUES).round(), False, "log"),
        ("shares", SKEWED_VALUES.round(), False, "log"),
        ("lift", UNIFORM_VALUES - 0.2, False, "linear"),
    ],
)
def test_scale_is_inferred_from_the_labels(header, labels, has_counts, expected):
    assert infer_scale(header, labels, has_counts).name == expected


def select_scale_names(scale_option):
    values = 2 + UNIFORM_VALUES
    table = build_table(**{"Liking@men": values, "liking@women": values, "views": values})
    labels = read_labels(table, ["Liking@men", "liking@women", "views"], scale_option)
    return [scale.name for scale in labels.fit_scales()]


@pytest.mark.parametrize(
    ("scale_option", "expected"),
    [
        ("log", ["log", "log", "log"]),
        ("liking*=1-7, views = LOG", ["1..7", "1..7", "log"]),
        (["-3..3", "views=auto"], ["-3..3", "-3..3", "non-negative"]),
        ({"*@women": "percent"}, ["non-negative", "percent", "non-negative"]),
    ],
)
def test_scale_option_overrides_the_matching_targets(scale_option, expected):
    assert select_scale_names(scale_option) == expected


@pytest.mark.parametrize(
    ("scale_option", "message"),
    [("lgo", '"lgo" is not a scale'), ("7..1", "ascending range"), ("view=log", 'no target matches "view"')],
)
def test_invalid_scale_option_is_rejected(scale_option, message):
    with pytest.raises(TableError, match=message):
        select_scale_names(scale_option)


def test_label_outside_the_requested_scale_is_an_error_for_its_cell():
    table = build_table(liking=[3, 8.5, 0.5, 7])
    read_labels(table, ["liking"], "1..7")
    remedy = "of --scale 1..7. Correct the cell, or change --scale."
    assert table.validation_errors == [
        f'ads.csv, row 4, column "liking": "0.5" is below 1, the minimum {remedy}',
        f'ads.csv, row 3, column "liking": "8.5" is above 7, the maximum {remedy}',
    ]


@pytest.mark.parametrize("scale_option", [None, "percent"])
def test_cells_with_percent_signs_are_bounded_at_one(scale_option):
    labels = read_labels(build_table(recall=["70%", "85%", "98%"]), ["recall"], scale_option)
    assert labels.fit_scales()[0].high == 1


def test_sampling_noise_under_the_link_matches_a_simulation():
    rng = np.random.default_rng(0)
    true_rates = rng.lognormal(np.log(0.02), 0.3, 1000)
    rates = rng.binomial(3000, true_rates) / 3000
    labels = read_labels(build_table(rate=rates, rate_n=3000), ["rate"])
    [scale] = labels.fit_scales()
    expected = np.var(scale.apply_link(rates) - scale.apply_link(true_rates)) / np.var(scale.apply_link(rates))
    assert scale.link == "logit"
    assert labels.estimate_sampling_noise([scale]).mean() == pytest.approx(expected, rel=0.15)
