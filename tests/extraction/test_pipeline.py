"""The ads that fail, and the commands that have nothing to encode."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from tests.helpers import get_imported_modules, invoke_cli, read_feature_view, write_test_clip

PARTIAL_FAILURE_EXIT_STATUS = 3


def read_failure_reasons():
    return pd.read_csv("cache/failures.csv").set_index("id").reason.to_dict()


def test_unreadable_clips_are_listed_and_the_other_clips_are_encoded(tiny_encoder_arguments):
    write_test_clip(Path("valid.mp4"), seed=1)
    Path("empty.mp4").touch()
    Path("page.mp4").write_text("<html>")
    os.mkfifo("pipe.mp4")
    Path("ads.csv").write_text("video\nempty.mp4\npage.mp4\nvalid.mp4\npipe.mp4\nabsent.mp4\n")
    invoke_cli("adfeat extract ads.csv", *tiny_encoder_arguments, exit_status=PARTIAL_FAILURE_EXIT_STATUS)
    reasons = read_failure_reasons()
    assert reasons.pop("page").startswith("it is not a video")
    assert reasons == {"empty": "the file is empty", "pipe": "it is not a plain file", "absent": "no such file"}
    assert np.isfinite(read_feature_view("cache", "frames")["valid"]).all()


def test_next_run_retries_the_failed_ads_of_the_last_table(tiny_encoder_arguments):
    Path("page.mp4").write_text("<html>")
    Path("ads.csv").write_text("video\npage.mp4\nabsent.mp4\n")
    invoke_cli("adfeat extract ads.csv", *tiny_encoder_arguments, exit_status=PARTIAL_FAILURE_EXIT_STATUS)
    assert set(read_failure_reasons()) == {"page", "absent"}
    write_test_clip(Path("absent.mp4"), seed=2)
    result = invoke_cli("adfeat extract", *tiny_encoder_arguments, exit_status=PARTIAL_FAILURE_EXIT_STATUS)
    assert "table last extracted" in result.stderr
    assert set(read_failure_reasons()) == {"page"}


def test_commands_that_encode_nothing_import_no_torch_hub_decoder_or_dask(dataset_copy, tiny_encoder_arguments):
    Path("answers.csv").write_text("id,q\na,1\n")
    commands = [
        ["adfeat", "extract", "ads.csv", *tiny_encoder_arguments],
        ["adfeat", "status"],
        ["adfeat", "verify"],
        ["adfeat", "--help"],
        ["adfit", "survey", "answers.csv", "--question", "q=1", "--out", "rates.csv"],
    ]
    statements = ["import adfeat.cli.commands, adfit.cli.commands"]
    for program, *arguments in commands:
        statements.append(f"{program}.cli.commands.main({arguments}, standalone_mode=False)")
    assert not get_imported_modules("\n".join(statements)) & {"torch", "huggingface_hub", "av", "dask"}
