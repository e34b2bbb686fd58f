import os
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from tests.helpers import SCRIPTS_DIRECTORY


@pytest.fixture(scope="package")
def server(extracted_dataset, tmp_path_factory):
    """An `adfit serve` process on a free port, with an upload limit of 1 MB."""
    temporary_directory = tmp_path_factory.mktemp("server")
    options = ["--port", "0", "--max-upload", "1"]
    command = [SCRIPTS_DIRECTORY / "adfit", "serve", extracted_dataset.model_directory, *options]
    environment = os.environ | {"TMPDIR": str(temporary_directory), "ADFIT_TOKEN": ""}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            url = next(line for line in process.stderr if line.startswith("Open")).split()[1]
            yield SimpleNamespace(url=url, temporary_directory=temporary_directory)
        finally:
            process.terminate()


@pytest.fixture
def page():
    """A Chromium page. An uncaught JavaScript error or a dialog fails the test."""
    from playwright.sync_api import sync_playwright

    executable_path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not executable_path:
        message = "no Chromium on PATH; set CHROMIUM to its path"
        if os.environ.get("CI"):
            pytest.fail(message)
        pytest.skip(message)
    errors = []

    def record_dialog(dialog):
        errors.append(f"dialog: {dialog.message}")
        dialog.dismiss()

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=executable_path, args=["--disable-quic"]).new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", record_dialog)
        yield page
        assert not errors
