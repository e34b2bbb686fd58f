"""Downloads from a mock hub. Each runs in a subprocess, because huggingface_hub reads its settings on import."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.encoders.mock_hub import COMMIT_HASH, get_file_content, serve_mock_hub
from tests.helpers import SCRIPTS_DIRECTORY

UNUSED_FILES = ["README.md", "tf_model.h5", "flax_model.msgpack", "onnx/model.onnx"]
REQUIRED_FILES = {
    "example/image": ["config.json", "model.safetensors"],
    "example/text": [
        "1_Pooling/config.json",
        "config.json",
        "model.safetensors",
        "sentencepiece.bpe.model",
        "tokenizer.json",
        "tokenizer_config.json",
        "vocab.txt",
    ],
    "example/pickled": ["config.json", "pytorch_model.bin", "vocab.txt"],
}
HUB_FILES = {
    "example/image": [*REQUIRED_FILES["example/image"], *UNUSED_FILES, "pytorch_model.bin"],
    "example/text": [*REQUIRED_FILES["example/text"], *UNUSED_FILES, "pytorch_model.bin"],
    "example/pickled": [*REQUIRED_FILES["example/pickled"], *UNUSED_FILES],
    "example/tensorflow": ["config.json", *UNUSED_FILES],
}
SUBPROCESS_TIMEOUT_SECONDS = 120

DOWNLOAD_SCRIPT = """
import sys
import adfeat

try:
    directories = adfeat.download(adfeat.Choice(frames="example/image", text=sys.argv[1]))
except adfeat.AdeffectError as error:
    sys.exit(f"Error: {error}")
for name, directory in directories.items():
    print(f"{name}: {directory}")
"""
# Each takes the name of the text model as its last argument, and both print the same output.
DOWNLOAD_COMMANDS = {
    "cli": [SCRIPTS_DIRECTORY / "adfeat", "download", "--frames", "example/image", "--text"],
    "api": [sys.executable, "-c", DOWNLOAD_SCRIPT],
}


@pytest.fixture
def hub():
    with serve_mock_hub(HUB_FILES) as server:
        yield server


def run_hub_client(hub, command, **variables):
    """Run `command` with `hub` as its endpoint, a temporary HF_HOME, and none of the user's hub or proxy settings."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("HF_", "HUGGING", "TRANSFORMERS_")) and not name.lower().endswith("_proxy")
    }
    environment |= {"HF_ENDPOINT": hub.endpoint, "HF_HOME": str(Path("hub-home").resolve()), **variables}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=SUBPROCESS_TIMEOUT_SECONDS)


def download_models(hub, text_model, interface="cli", **variables):
    """Return the directory of each downloaded model, by name."""
    process = run_hub_client(hub, [*DOWNLOAD_COMMANDS[interface], text_model], **variables)
    assert process.returncode == 0, process.stderr
    pairs = (line.split(": ") for line in process.stdout.splitlines())
    return {name: Path(directory) for name, directory in pairs}


def assert_only_required_files(directory, model_name):
    paths = [path for path in directory.rglob("*") if path.is_file()]
    contents = {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}
    assert contents == {filename: get_file_content(model_name, filename) for filename in REQUIRED_FILES[model_name]}


@pytest.mark.parametrize("interface", DOWNLOAD_COMMANDS)
def test_download_fetches_config_tokenizer_and_safetensors_only(hub, interface, tmp_path):
    directories = download_models(hub, "example/text", interface)
    assert list(directories) == ["example/image", "example/text"]  # SoundNet is bundled
    for model_name, directory in directories.items():
        assert directory.is_relative_to(tmp_path / "hub-home")
        assert directory.name == COMMIT_HASH
        assert_only_required_files(directory, model_name)
    assert not [path for path in hub.requested_paths if path.endswith((*UNUSED_FILES, "pytorch_model.bin"))]


def test_download_sends_no_telemetry(hub):
    download_models(hub, "example/text", "api")
    assert all("example/" in path for path in hub.requested_paths)
    assert not [user_agent for user_agent in hub.user_agents if "torch/" in user_agent]


def test_model_without_safetensors_is_downloaded_with_its_pickled_weights(hub):
    directories = download_models(hub, "example/pickled")
    assert_only_required_files(directories["example/pickled"], "example/pickled")


@pytest.mark.parametrize(("interface", "text_model"), [("cli", "example/text"), ("api", "example/pickled")])
def test_second_download_makes_no_request(hub, interface, text_model):
    directories = download_models(hub, text_model, interface)
    assert hub.requested_paths
    hub.requested_paths.clear()
    assert download_models(hub, text_model, interface) == directories
    assert hub.requested_paths == []


def test_download_accepts_a_timeout_that_would_overflow_the_http_client(hub):
    directories = download_models(hub, "example/text", HF_HUB_ETAG_TIMEOUT="1500000000")
    assert_only_required_files(directories["example/text"], "example/text")


@pytest.mark.parametrize(
    ("interface", "text_model", "expected_cause"),
    [
        ("cli", "example/missing", "404"),
        ("api", "example/missing", "404"),
        ("cli", "example/tensorflow", "it has no weights that torch reads"),
    ],
)
def test_unavailable_model_is_reported_with_its_cause_and_remedy(hub, interface, text_model, expected_cause):
    process = run_hub_client(hub, [*DOWNLOAD_COMMANDS[interface], text_model])
    assert process.returncode == 1
    assert "Traceback" not in process.stderr
    message = process.stderr.splitlines()[-1]
    assert message.startswith(f'Error: "{text_model}" is not on this machine and cannot be downloaded (')
    assert expected_cause in message
    assert "Check the name" in message


def test_offline_extraction_without_weights_suggests_the_download_command(hub):
    Path("ads.csv").write_text("id,text\na,Hello\n")
    process = run_hub_client(hub, [SCRIPTS_DIRECTORY / "adfeat", "extract", "ads.csv"], HF_HUB_OFFLINE="1")
    assert process.returncode == 1
    assert "adfeat download" in process.stderr
    assert "Traceback" not in process.stderr
