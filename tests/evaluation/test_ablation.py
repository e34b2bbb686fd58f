from types import SimpleNamespace

import pandas as pd
import pytest

from tests.helpers import invoke_cli
from tests.training.helpers import SPLIT_LABELS


@pytest.fixture(scope="module")
def ablation(synthetic_dataset, tmp_path_factory):
    """The outputs of `adfit ablate`. `correlations` are by variant, for the target that depends only on audio."""
    directory = tmp_path_factory.mktemp("ablation")
    table_path = synthetic_dataset.save_table(synthetic_dataset.table.assign(split=SPLIT_LABELS))
    path_arguments = [table_path, "--out", directory, "--cache", synthetic_dataset.cache_directory]
    result = invoke_cli("adfit ablate --target by_audio,by_cast --epochs 6", *path_arguments)
    metrics = pd.read_csv(directory / "ablation.csv").query("target == 'by_audio'").set_index("variant")
    report = (directory / "report.html").read_text("utf-8")
    return SimpleNamespace(correlations=metrics.r, stdout=result.stdout, report=report)


@pytest.mark.parametrize("variant", ["audio alone", "without text", "all, joint", "all, individual"])
def test_variant_with_the_relevant_modality_is_accurate(ablation, variant):
    assert ablation.correlations[variant] > 0.9


@pytest.mark.parametrize("variant", ["text alone", "without audio", "GRP alone"])
def test_variant_without_the_relevant_modality_is_inaccurate(ablation, variant):
    assert ablation.correlations[variant] < 0.4


@pytest.mark.parametrize("variant", ["network, α a plain mean", "network, β a plain mean"])
def test_disabling_an_attention_changes_the_network(ablation, variant):
    assert ablation.correlations[variant] != ablation.correlations["network alone"]


def test_variants_are_printed(ablation):
    assert "without narration" in ablation.stdout


def test_report_names_the_audio_pretraining_dataset(ablation):
    assert "ESC-10" in ablation.report
