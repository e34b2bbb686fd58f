"""The choice of device. GPUs that a test machine lacks are mocked."""

import re
from unittest.mock import Mock

import pytest

from adfeat.encoders import autodetect
from adfeat.encoders.autodetect import choose_runtime
from adfeat.errors import DeviceError, EncoderError
from tests.helpers import RecordingProgress

pytestmark = pytest.mark.usefixtures("clear_hardware_caches")

GPU_FAILURES = {  # the torch function that raises, its error message, and the expected cause
    "old driver": (
        "torch.cuda.init",
        "The NVIDIA driver on your system is too old (found version 11040). Please update your GPU driver.",
        "driver on your system is too old (found version 11040)",
    ),
    "no kernel": (
        "torch.ones",
        "CUDA error: no kernel image is available for execution on the device\nFor debugging consider ...",
        "no kernels for the Tesla V100 (sm_70), only for sm_75, sm_90",
    ),
    "memory error": ("torch.ones", "CUDA error: uncorrectable ECC error encountered", "uncorrectable ECC error"),
}


def mock_unusable_gpu(monkeypatch, failure_name):
    """Return the cause that the user should be shown."""
    function_name, error_message, expected_cause = GPU_FAILURES[failure_name]
    monkeypatch.setattr("torch.backends.cuda.is_built", lambda: True)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    monkeypatch.setattr("torch.cuda.init", lambda: None)
    monkeypatch.setattr("torch.cuda.get_device_capability", lambda: (7, 0))
    monkeypatch.setattr("torch.cuda.get_device_name", lambda: "Tesla V100")
    monkeypatch.setattr("torch.cuda.get_arch_list", lambda: ["sm_75", "sm_90"])
    monkeypatch.setattr(function_name, Mock(side_effect=RuntimeError(error_message)))
    return expected_cause


@pytest.mark.parametrize("failure_name", GPU_FAILURES)
def test_device_auto_reports_an_unusable_gpu_and_uses_the_cpu(monkeypatch, failure_name):
    expected_cause = mock_unusable_gpu(monkeypatch, failure_name)
    progress = RecordingProgress()
    assert not choose_runtime("auto", "fp32", progress=progress).on_gpu
    (note,) = progress.notes
    assert expected_cause in note


@pytest.mark.parametrize("failure_name", GPU_FAILURES)
def test_device_cuda_raises_for_an_unusable_gpu(monkeypatch, failure_name):
    expected_cause = mock_unusable_gpu(monkeypatch, failure_name)
    with pytest.raises(DeviceError, match=f"--device cuda.*{re.escape(expected_cause)}"):
        choose_runtime("cuda")


def test_machine_without_a_gpu_uses_the_cpu_without_a_note(monkeypatch):
    monkeypatch.setattr(autodetect, "_has_nvidia_gpu", lambda: False)
    progress = RecordingProgress()
    assert not choose_runtime(progress=progress).on_gpu
    assert not progress.notes


def test_precision_bf16_is_rejected_without_bf16_kernels(monkeypatch):
    monkeypatch.setattr(autodetect, "is_bf16_supported", lambda: False)
    with pytest.raises(EncoderError, match="no bf16"):
        choose_runtime("cpu", "bf16")
